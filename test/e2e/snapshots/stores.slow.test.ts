// The contract of a snapshot store, which the folder and the bucket must both keep.

import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { EncryptedBucket } from '../../../services/controller/snapshots/stores/bucket/bucket.ts';
import { choosePartBytes, S3Bucket } from '../../../services/controller/snapshots/stores/bucket/s3.ts';
import { BucketStore } from '../../../services/controller/snapshots/stores/bucket/store.ts';
import { FileStore } from '../../../services/controller/snapshots/stores/files.ts';
import { BucketUrl } from '../../../shared/contracts/bucket.ts';
import { Secret } from '../../../shared/pki/secret.ts';
import { newAbortController } from '../../../shared/runtime/abort.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { mapAll } from '../../../shared/runtime/map-in-order.ts';
import { systemRandom } from '../../../shared/runtime/random.ts';
import { type ObjectStore, OUTAGES, s3Error, startObjectStore } from '../../support/object-store.ts';
import { Site } from '../../support/site.ts';
import { noise, sha256Hex, snapshotFile, withBitFlipped } from '../../support/snapshot-file.ts';
import { until } from '../../support/until.ts';

const MIB = 1024 ** 2;
const GOOD = snapshotFile();
const SECRET = new Secret('a'.repeat(64));
const AT = '2030-01-01T00:00:00.000Z';

let site: Site;
let s3: ObjectStore;
beforeAll(async () => {
  site = await Site.create();
  s3 = await startObjectStore(site);
  Object.assign(process.env, s3.env);
});
afterAll(() => site.close());

function newRuntime(clock = systemClock) {
  const ending = newAbortController();
  onTestFinished(() => ending.abort());
  return { clock, random: systemRandom, log: pino({ enabled: false }), signal: ending.signal };
}

/** Starts one server's store. Servers with the same `name` share a prefix of the bucket, and no folder. */
async function bucketStore(
  name: string,
  { secret = SECRET, dir = join(site.dir, systemRandom.id()), clock = systemClock } = {},
) {
  const runtime = newRuntime(clock);
  await mkdir(dir, { recursive: true });
  const keys = { dir, recipients: [], secrets: () => [secret] as [Secret] };
  const bucket = new EncryptedBucket(
    new S3Bucket(BucketUrl.parse(`${s3.url}/${name}`), runtime.signal),
    keys,
    runtime,
  );
  const store = new BucketStore(new FileStore({ dir: join(dir, 'snapshots') }, runtime), bucket, runtime);
  void Promise.all([bucket.run(), store.run()]);
  await until('the bucket has answered', () => bucket.storeId ?? bucket.failure);
  return store;
}

const STORES = {
  folder: async (name: string) => new FileStore({ dir: join(site.dir, name) }, newRuntime()),
  bucket: bucketStore,
};

async function commit(store, id: string, content = GOOD, cluster = 'prod') {
  const draft = await store.begin(cluster, content.length, 'it');
  try {
    await draft.append(content);
    return await draft.commit(() => ({ id, cause: 'schedule', takenAt: AT }));
  } finally {
    await draft.discard();
  }
}

const whenSent = (store, cluster = 'prod') =>
  until('all is sent', async () => !(await store.list(cluster)).some(({ pending }) => pending));

async function put(store, id: string, content = GOOD, cluster = 'prod') {
  const snapshot = await commit(store, id, content, cluster);
  await whenSent(store, cluster);
  return snapshot;
}

const segmentOf = (first: number, last = first, incarnation = 'one') => ({
  incarnation,
  first,
  last,
  savedAtMs: 1000 + last,
  bytes: 5,
});

describe.for(Object.entries(STORES))('the %s', ([kind, open]) => {
  const twoServers = async (name: string) => [await open(`${kind}-${name}`), await open(`${kind}-${name}`)];

  test('gives every server what one has stored, under its cluster alone', async () => {
    const [one, other] = await twoServers('shared');
    const content = snapshotFile(5000);
    const snapshot = await put(one, 'x', content);
    expect(snapshot).toMatchObject({ bytes: content.length, sha256: sha256Hex(content) });
    expect(await other.identity()).toBe(await one.identity());
    expect([await other.list('prod'), await other.list('pro'), await other.find('prod', 'x')]).toEqual([
      [snapshot],
      [],
      snapshot,
    ]);
    expect(sha256Hex(await buffer(other.stream('prod', snapshot)))).toBe(snapshot.sha256);
    const read = (offset: number) => until('it is read', () => other.read('prod', 'x', offset, 100));
    expect([await read(9_000_000), await read(content.length - 7)]).toEqual([
      content.subarray(9_000_000, 9_000_100),
      content.subarray(-7),
    ]);
    expect([await other.find('prod', 'y'), await other.read('prod', 'y', 0, 1)]).toEqual([
      undefined,
      undefined,
    ]);
  });

  test('shows no draft, and refuses a damaged one', async () => {
    const [one, other] = await twoServers('drafts');
    const draft = await one.begin('prod', GOOD.length, 'it');
    await draft.append(GOOD);
    await expect(commit(one, 'x', withBitFlipped(GOOD, 5000))).rejects.toMatchObject({
      code: 'snapshot-damaged',
    });
    expect([await one.list('prod'), await other.list('prod')]).toEqual([[], []]);
    await draft.discard();
  });

  test('removes a snapshot for every server, unless one holds it', async () => {
    const [one, other] = await twoServers('holds');
    const [held] = [await put(one, 'held'), await put(one, 'free')];
    expect(await other.hold('prod', 'held')).toBe(true);
    for (const id of ['held', 'free', 'unknown']) await one.remove('prod', id);
    expect([await one.list('prod'), await other.list('prod'), await other.hold('prod', 'free')]).toEqual([
      [held],
      [held],
      false,
    ]);
    await other.remove('prod', 'held', { evenIfHeld: true });
    expect([await one.list('prod'), await other.list('prod')]).toEqual([[], []]);
  });

  test('keeps the latest test restore with its snapshot', async () => {
    const [one, other] = await twoServers('verified');
    await put(one, 'x');
    for (const host of ['a', 'b']) {
      await one.recordVerification('prod', 'x', { at: AT, host });
      expect(await other.list('prod')).toMatchObject([{ verification: { host } }]);
    }
  });

  test('lists, reads and removes more changes than one page of S3 holds', async () => {
    const [one, other] = await twoServers('changes');
    const segments = [
      ...Array.from({ length: 1050 }, (_, n) => segmentOf(2 * n + 1, 2 * n + 2)),
      segmentOf(5000, 5000, 'two'),
    ];
    await mapAll(segments, 8, (segment) => one.changes.put('prod', segment, noise(5, segment.last), 0));
    await until('all are there', async () => (await other.changes.list('prod')).length === segments.length);
    expect((await other.changes.list('prod')).toSorted((a, b) => a.last - b.last)).toEqual(segments);
    expect(await other.changes.list('prod', { from: { incarnation: 'one', revision: 2098 } })).toEqual(
      segments.slice(-3, -1),
    );
    expect(await other.changes.read('prod', segments[7])).toEqual(noise(5, 16));
    await one.changes.remove('prod', segments.slice(0, 10));
    expect([
      (await other.changes.list('prod')).length,
      await other.changes.read('prod', segments[7]),
    ]).toEqual([1041, undefined]);
  });
});

describe('the bucket alone', () => {
  test('cuts any size into parts that S3 accepts', () => {
    for (const bytes of [0, 5 * MIB, 80_000 * MIB + 1, 1024 ** 4]) {
      expect(choosePartBytes(bytes)).toBeGreaterThanOrEqual(5 * MIB);
      expect(Math.ceil(bytes / choosePartBytes(bytes))).toBeLessThanOrEqual(10_000);
    }
  });

  test('repeats a part that fails, and an upload whose completion fails in an answer with status 200', async () => {
    const store = await bucketStore('parts');
    const faults = [
      ['partNumber=2', s3Error(500, 'InternalError')],
      ['partNumber=3', OUTAGES.resets],
      ['POST', s3Error(200, 'InternalError')],
    ];
    s3.inject((request, response) => {
      const [[when, fault] = []] = faults as [string, typeof OUTAGES.resets][];
      const isDue = request.url.includes('uploadId') && `${request.method} ${request.url}`.includes(when);
      return isDue && faults.shift() && Reflect.apply(fault, undefined, [request, response]);
    });
    onTestFinished(() => s3.inject());
    const snapshot = await put(store, 'x', snapshotFile(5000));
    expect([faults, await s3.openUploads()]).toEqual([[], []]);
    expect(sha256Hex(await buffer(store.stream('prod', snapshot)))).toBe(snapshot.sha256);
  });

  test.for([
    ['resets', OUTAGES.resets, 'ECONNRESET'],
    ['hangs', OUTAGES.hangs, 'has not answered'],
    ['is overloaded', OUTAGES.overloaded, 'SlowDown'],
    ['denies access', s3Error(403, 'AccessDenied'), 'AccessDenied'],
  ] as const)(
    'names an outage in which S3 %s, stores and serves meanwhile, and catches up',
    async ([name, fault, words]) => {
      const prefix = name.replaceAll(' ', '-');
      const [store, other] = [await bucketStore(prefix), await bucketStore(prefix)];
      const old = await put(store, 'old');
      s3.inject(fault);
      onTestFinished(() => s3.inject());
      const fresh = await commit(store, 'fresh');
      await store.changes.put('prod', segmentOf(2), noise(5), 0);
      expect(await store.list('prod')).toEqual(expect.arrayContaining([old, { ...fresh, pending: true }]));
      expect([await store.hold('prod', 'fresh'), await store.read('prod', 'fresh', 0, GOOD.length)]).toEqual([
        true,
        GOOD,
      ]);
      await until('the cause is named', () => store.outage('prod').message.includes(words));
      await expect(store.find('prod', 'unknown')).rejects.toMatchObject({
        code: expect.stringMatching(/^snapshot-(store-unavailable|fetching)/),
      });

      s3.inject();
      await until(
        'the other server has it all',
        async () =>
          (await other.list('prod')).length === 2 && (await other.changes.list('prod')).length === 1,
      );
      await until(
        'the warning is gone, with no request from outside',
        () => store.warnings('prod').length === 0,
      );
      await until(
        'the hold has been sent',
        async () => (await s3.keys(new RegExp(`${prefix}.*held`))).length === 1,
      );
    },
  );

  test('is left alone by a server with another secret', async () => {
    await put(await bucketStore('foreign'), 'x');
    const before = await s3.keys(/^foreign/);
    const stranger = await bucketStore('foreign', { secret: new Secret('b'.repeat(64)) });
    await commit(stranger, 'y');
    await until(
      'it has tried to send',
      () => stranger.changes.queue.failures.size + stranger.warnings('prod').length > 0,
    );
    expect([stranger.warnings('prod')[0].code, await s3.keys(/^foreign/)]).toEqual([
      'snapshot-store-foreign',
      before,
    ]);
  });

  test('is readable after two rotations, of which one fell in an outage, also by a server that never had the old secrets', async () => {
    const dir = join(site.dir, 'rotating');
    const second = SECRET.successor().withoutRetiring();
    const third = second.successor().withoutRetiring();
    const snapshot = await put(await bucketStore('rotated', { dir }), 'x');
    s3.inject(OUTAGES.resets);
    await bucketStore('rotated', { dir, secret: second });
    s3.inject();
    await bucketStore('rotated', { dir, secret: third });
    const newcomer = await bucketStore('rotated', { secret: third });
    expect(await buffer(newcomer.stream('prod', snapshot))).toEqual(GOOD);
    await put(newcomer, 'y');
    const retired = await bucketStore('rotated');
    expect((await retired.list('prod')).map(({ id }) => id)).toEqual(['x']);
  });

  test('gets no request from an idle server for ten minutes, and gets a folder again once it has been emptied', async () => {
    let aheadMs = 0;
    const store = await bucketStore('idle', {
      clock: { ...systemClock, now: () => systemClock.now() + aheadMs },
    });
    await put(store, 'x');
    const count = () => s3.requests.filter((line) => line.includes('/idle')).length;
    const before = count();
    for (; aheadMs < 9 * 60_000; aheadMs += 30_000)
      await Promise.all([store.list('prod', { mayBeStale: true }), store.tidy(), store.identity()]);
    expect(count()).toBe(before);

    // A copy that has just been read stays in the folder.
    await store.read('prod', 'x', 0, 1);
    for (const key of await s3.keys(/^idle/)) await s3.delete(key);
    aheadMs += 60_000;
    await until('the snapshot is back', async () => (await s3.keys(/^idle.*snapshots/)).length === 2);
  });
});
