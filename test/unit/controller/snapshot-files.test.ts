import { mkdir, mkdtemp, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { pino } from 'pino';
import { test as base, expect } from 'vitest';
import { FileStore, type FileStoreOptions } from '../../../services/controller/snapshots/stores/files.ts';
import { Verifier } from '../../../shared/etcd/snapshot-file.ts';
import { type Clock, systemClock } from '../../../shared/runtime/clock.ts';
import { processesWith } from '../../../shared/runtime/processes.ts';
import { verifySnapshotFile, writeSnapshotFile } from '../../../shared/sdk/snapshot-files.ts';
import { forAll } from '../../support/property.ts';
import { noise, sha256Hex, snapshotFile, withBitFlipped } from '../../support/snapshot-file.ts';
import { until } from '../../support/until.ts';

const MIB = 1024 ** 2;
const GOOD = snapshotFile();
const NEVER = new AbortController().signal;

const test = base.extend<{ dir: string }>({
  dir: async ({ task: _ }, use) => {
    const dir = await mkdtemp(join(tmpdir(), 'quorate-'));
    await use(dir);
    await rm(dir, { recursive: true });
  },
});

const storeIn = (dir: string, more: Partial<FileStoreOptions> = {}, clock: Clock = systemClock) =>
  new FileStore({ dir: join(dir, 'store'), ...more }, { clock, log: pino({ enabled: false }) });

async function put(store: FileStore, id: string, content: Uint8Array) {
  const draft = await store.begin('prod', content.length, 'it');
  try {
    await draft.append(content);
    return await draft.commit(() => ({ id, cause: 'manual', takenAt: '2030-01-01T00:00:00.000Z' }));
  } finally {
    await draft.discard();
  }
}

function verdictOn(content: Uint8Array, cuts: number[] = []) {
  const verifier = new Verifier();
  let at = 0;
  for (const length of [...cuts, content.length]) {
    verifier.update(content.subarray(at, at + length));
    at += length;
  }
  try {
    return verifier.finish('it');
  } catch (error) {
    return error.code;
  }
}

test('a snapshot passes however it is cut up, and none does with a bit flipped or its end missing', () => {
  const cuts = fc.array(fc.oneof(fc.nat(70), fc.nat(9000)));
  forAll(fc.tuple(cuts, fc.nat(GOOD.length - 1)), ([lengths, at]) => {
    expect(verdictOn(GOOD, lengths)).toEqual({ bytes: GOOD.length, sha256: sha256Hex(GOOD) });
    expect(verdictOn(withBitFlipped(GOOD, at), lengths)).toMatch(/^snapshot-/);
    expect(verdictOn(GOOD.subarray(0, at), lengths)).toMatch(/^snapshot-/);
  });
});

test.for([
  ['an empty file', Buffer.alloc(0), 'snapshot-invalid'],
  ['some other file', noise(GOOD.length), 'snapshot-invalid'],
  ['a copied db', GOOD.subarray(0, -32), 'snapshot-unhashed'],
  [
    'a copied db with room to grow',
    Buffer.concat([GOOD.subarray(0, -32), Buffer.alloc(8192)]),
    'snapshot-unhashed',
  ],
  ['a file cut at a page', GOOD.subarray(0, 8192), 'snapshot-truncated'],
  ['a file cut in its hash', GOOD.subarray(0, -1), 'snapshot-truncated'],
  ['a changed file', withBitFlipped(GOOD, 5000), 'snapshot-damaged'],
] as const)('%s is refused by client and store alike', async ([, content, code], { dir }) => {
  await writeFile(join(dir, 'file'), content);
  await expect(verifySnapshotFile(join(dir, 'file'))).rejects.toMatchObject({ code });
  await expect(put(storeIn(dir), 'x', content)).rejects.toMatchObject({ code });
  expect(await readdir(join(dir, 'store'), { recursive: true })).toEqual(['.partial']);
});

test('a stored snapshot is a private plain file, which another server sees and anyone may delete', async ({
  dir,
}) => {
  const [one, other] = [storeIn(dir), storeIn(dir)];
  const snapshot = await put(one, 'x', GOOD);
  const file = join(dir, 'store/prod/x.db');
  expect(await readFile(file)).toEqual(GOOD);
  const modes = await Promise.all(
    ['store', 'store/prod', 'store/prod/x.db'].map((path) => stat(join(dir, path))),
  );
  expect(modes.map(({ mode }) => mode & 0o777)).toEqual([0o700, 0o700, 0o600]);
  expect(await other.identity()).toBe(await one.identity());

  await writeFile(join(dir, 'store/prod/foreign.db'), GOOD);
  await put(one, 'y', GOOD);
  await writeFile(join(dir, 'store/prod/y.json'), '{');
  expect(await other.list('prod')).toEqual([snapshot]);
  await rm(file);
  expect([await other.list('prod'), await other.find('prod', 'x')]).toEqual([[], undefined]);
});

test('of servers that store one id at once, one wins whole', { repeats: 20 }, async ({ dir }) => {
  const results = await Promise.all([1, 2, 3].map((seed) => put(storeIn(dir), 'x', snapshotFile(4, seed))));
  const sha256 = sha256Hex(await readFile(join(dir, 'store/prod/x.db')));
  expect(results.map((result) => result.sha256)).toEqual([sha256, sha256, sha256]);
  expect(await readdir(join(dir, 'store/.partial'))).toEqual([]);
});

test('a server that died between describing a file and moving it leaves nothing that counts or lasts', async ({
  dir,
}) => {
  let now = 0;
  const store = storeIn(dir, {}, { ...systemClock, now: () => now });
  await put(store, 'x', GOOD);
  const { draft } = JSON.parse(await readFile(join(dir, 'store/prod/x.json'), 'utf8'));
  const left = join(dir, 'store/.partial', draft);
  await rename(join(dir, 'store/prod/x.db'), left);
  await store.tidy();
  expect([await store.list('prod'), await readdir(join(dir, 'store/.partial'))]).toEqual([[], [draft]]);
  now += 3 * 60_000;
  await store.tidy();
  expect(await readdir(join(dir, 'store/.partial'))).toEqual([]);
  const again = await put(store, 'x', snapshotFile(4, 9));
  expect(await store.list('prod')).toEqual([again]);
  expect(again.sha256).toBe(sha256Hex(await readFile(join(dir, 'store/prod/x.db'))));
});

test('a file that is still arriving is not tidied away, whatever the wall clock says', async ({ dir }) => {
  let now = 0;
  const store = storeIn(dir, {}, { ...systemClock, now: () => now, wall: () => new Date('2999-01-01') });
  const draft = await store.begin('prod', GOOD.length, 'it');
  for (let at = 0; at < GOOD.length; at += 4096, now += 2 * 60_000) {
    await draft.append(GOOD.subarray(at, at + 4096));
    await store.tidy();
  }
  await draft.commit(() => ({ id: 'x', cause: 'upload', takenAt: '2030-01-01T00:00:00.000Z' }));
  expect(await readFile(join(dir, 'store/prod/x.db'))).toEqual(GOOD);
});

test('a removed snapshot can be recalled for some minutes, and then nothing is left of it', async ({
  dir,
}) => {
  let now = 0;
  const store = storeIn(dir, {}, { ...systemClock, now: () => now });
  const snapshot = await put(store, 'x', GOOD);
  await store.remove('prod', 'x');
  await store.tidy();
  expect([await store.list('prod'), await storeIn(dir).findEvenIfRemoved('prod', 'x')]).toEqual([
    [],
    snapshot,
  ]);
  now += 3 * 60_000;
  await store.tidy();
  expect((await readdir(join(dir, 'store'), { recursive: true })).sort()).toEqual(['.partial', 'prod']);
});

test('a snapshot that one server holds while another removes it is either kept whole or refused', async ({
  dir,
}) => {
  const [one, other] = [storeIn(dir), storeIn(dir)];
  const outcomes = new Set();
  // The hold comes ever later, counted in file operations, so that it meets each step of the removal.
  for (let delay = 0; delay < 1000 && !outcomes.has(false); delay++) {
    const snapshot = await put(one, `s${delay}`, GOOD);
    const holding = async () => {
      for (let n = 0; n < delay; n++) await stat(dir);
      return one.hold('prod', snapshot.id);
    };
    if (delay === 0) await holding();
    const [held] = await Promise.all([holding(), other.remove('prod', snapshot.id)]);
    await other.remove('prod', snapshot.id);
    expect(await one.find('prod', snapshot.id)).toEqual(held ? snapshot : undefined);
    expect(await one.read('prod', snapshot.id, 0, GOOD.length)).toEqual(held ? GOOD : undefined);
    outcomes.add(held);
  }
  expect([...outcomes]).toEqual([true, false]);
});

test('an urgent snapshot may use the reserve, but for its last 16 MiB', async ({ dir }) => {
  const store = storeIn(dir, { measure: async () => ({ freeBytes: 100 * MIB, totalBytes: 1000 * MIB }) });
  await expect(store.checkRoom(MIB)).rejects.toMatchObject({ code: 'snapshot-no-room' });
  await expect(store.checkRoom(85 * MIB, { urgent: true })).rejects.toMatchObject({
    code: 'snapshot-no-room',
  });
  const draft = await store.begin('prod', 20 * MIB, 'it', { urgent: true });
  await draft.append(Buffer.alloc(16 * MIB));
  await draft.append(GOOD);
  await draft.discard();
});

test('the same content again mends a copy that has rotted', async ({ dir }) => {
  await put(storeIn(dir), 'x', GOOD);
  await writeFile(join(dir, 'store/prod/x.db'), withBitFlipped(GOOD, 5000));
  await put(storeIn(dir), 'x', GOOD);
  expect(await readFile(join(dir, 'store/prod/x.db'))).toEqual(GOOD);
});

test('the reserve is kept, before a snapshot and while it arrives', async ({ dir }) => {
  const room = { freeBytes: 1100 * MIB, totalBytes: 10_000 * MIB };
  const store = storeIn(dir, { measure: async () => room });
  await expect(store.begin('prod', 101 * MIB, 'it')).rejects.toMatchObject({ code: 'snapshot-no-room' });
  const draft = await store.begin('prod', 0, 'it');
  await draft.append(Buffer.alloc(16 * MIB));
  room.freeBytes = 1000 * MIB;
  await expect(draft.append(GOOD)).rejects.toMatchObject({ code: 'snapshot-no-room' });
  await draft.discard();
  expect(await readdir(join(dir, 'store/.partial'))).toEqual([]);
});

test('a folder that cannot be used is named', async ({ dir }) => {
  await writeFile(join(dir, 'store'), '');
  await expect(put(storeIn(dir), 'x', GOOD)).rejects.toMatchObject({
    code: 'snapshot-dir-unusable',
    message: expect.stringContaining(join(dir, 'store')),
  });
});

test('the hook is owed a snapshot, across restarts, until it has succeeded on it', async ({ dir }) => {
  const hook = join(dir, 'a hook; with $odd name');
  const snapshot = await put(storeIn(dir, { hook }), 'x', GOOD);
  const run = () => storeIn(dir, { hook }).hook.run('prod', snapshot, NEVER);
  await expect(run()).rejects.toThrow('could not be started (ENOENT)');
  await writeFile(hook, '#!/bin/sh\necho noise >&2; echo no such bucket >&2; exit 7', { mode: 0o700 });
  await expect(run()).rejects.toThrow('exited with status 7 on snapshot x of prod: no such bucket');
  expect(await storeIn(dir, { hook }).hook.pending('prod')).toEqual(['x']);
  await writeFile(hook, `#!/bin/sh\ncp "$1" "${dir}/$SNAPSHOT_CLUSTER-$SNAPSHOT_ID-$SNAPSHOT_CAUSE"`);
  await run();
  expect(await readFile(join(dir, 'prod-x-manual'))).toEqual(GOOD);
  expect(await storeIn(dir, { hook }).hook.pending('prod')).toEqual([]);
});

test('a hook that hangs is ended with what it has started', async ({ dir }) => {
  const hook = join(dir, 'hook');
  await writeFile(hook, '#!/bin/sh\ntail -f "$1" &\nwait', { mode: 0o700 });
  const timers: (() => void)[] = [];
  const after: Clock['after'] = (ms, fire) => systemClock.after(ms, timers[timers.push(fire) - 1]);
  const store = storeIn(dir, { hook }, { ...systemClock, after });
  const running = store.hook.run('prod', await put(store, 'x', GOOD), NEVER);
  await until('its child runs', async () => (await processesWith(`tail -f ${dir}/`)).length > 0);
  timers[0]();
  await expect(running).rejects.toThrow('took more than 30 minutes');
  await until('both are gone', async () => (await processesWith(`${dir}/`)).length === 0);
});

test('a download appears whole or not at all, and replaces a file only if told to', async ({ dir }) => {
  const path = join(dir, 'out.db');
  async function* content(text: string, midway?: () => Promise<unknown>) {
    yield Buffer.from(text);
    await midway?.();
  }
  const cut = () => Promise.reject(new Error('cut'));
  await expect(writeSnapshotFile(path, content('half', cut), false)).rejects.toThrow('cut');
  expect(await readdir(dir)).toEqual([]);
  const racing = content('mine', () => writeFile(path, 'theirs'));
  await expect(writeSnapshotFile(path, racing, false)).rejects.toMatchObject({ code: 'file-in-the-way' });
  await expect(writeSnapshotFile(path, content('half', cut), true)).rejects.toThrow('cut');
  expect(await readFile(path, 'utf8')).toBe('theirs');
  await writeSnapshotFile(path, content('mine'), true);
  expect([await readdir(dir), await readFile(path, 'utf8')]).toEqual([['out.db'], 'mine']);

  await mkdir(join(dir, 'folder'));
  await expect(writeSnapshotFile(join(dir, 'folder'), content(''), true)).rejects.toMatchObject({
    code: 'file-in-the-way',
  });
  await expect(writeSnapshotFile(join(dir, 'no/out.db'), content(''), true)).rejects.toMatchObject({
    code: 'file-unwritable',
  });
});
