import { existsSync } from 'node:fs';
import { copyFile, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { expect } from 'vitest';
import { example, outputOf, shellOn } from '../../support/docs.ts';
import { succeeds } from '../../support/membership.ts';
import { type ObjectStore, OUTAGES, startObjectStore } from '../../support/object-store.ts';
import { contentsOf, whenSaving, write } from '../../support/points.ts';
import { recoverOnceLost, startWithTool } from '../../support/restoring.ts';
import { programs, Site } from '../../support/site.ts';
import { noise, sha256Hex, withBitFlipped } from '../../support/snapshot-file.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { startWriter } from '../../support/writer.ts';
import { getAge } from '../../tools/matrix/programs.ts';

const json = async (site: Site, ...args: string[]) => JSON.parse((await site.cli(...args, '--json')).stdout);
const warned = (site: Site, code: string) =>
  site.viewWhere('prod', ({ warnings }) => warnings.some((it) => it.code === code));

/** Waits until the bucket has the segment that holds a revision of `prod`. */
const whenInBucket = (s3: ObjectStore, revision: number) =>
  until(`revision ${revision} is in the bucket`, async () =>
    (await s3.keys(/prod\/changes/))
      .map((key) =>
        key
          .match(/\d{16}(?=-)/g)
          .slice(-2)
          .map(Number),
      )
      .some(([last, first]) => first <= revision && revision <= last),
  );

/** Opens an object with the stock tool, and returns undefined if the key does not fit. */
async function openWithAge(site: Site, s3: ObjectStore, key: string, identity: string) {
  const [sealed, plain] = ['object.age', 'object'].map((name) => join(site.dir, name));
  await writeFile(sealed, await s3.get(key));
  const { code } = await site.spawn([await getAge(), '--decrypt', '-i', identity, '-o', plain, sealed])
    .exited;
  return code === 0 ? readFile(plain) : undefined;
}

async function newKey(site: Site, name: string) {
  const [keygen, path] = [join(dirname(await getAge()), 'age-keygen'), join(site.dir, name)];
  await site.spawn([keygen, '-o', path]).exited;
  return { path, recipient: (await site.spawn([keygen, '-y', path]).exited).stdout.trim() };
}

test('existing snapshots move to the bucket, where nothing is in the clear and the stock tool opens them', async ({
  site,
}) => {
  const s3 = await startObjectStore(site);
  await startWithTool(site, ['a']);
  const { endpoints } = await site.form('prod', ['a']);
  const {
    snapshots: { latest: base },
  } = await whenSaving(site, 'prod');
  const revision = await write(endpoints[0], 'password', 'plain-as-day');
  await site.quorate.snapshots.ranges('prod');
  const saved = await site.quorate.snapshots.save('prod');
  await site.quorate.snapshots.get('prod', join(site.dir, 'saved.db'));
  await site.quorate.snapshots.upload('gone', join(site.dir, 'saved.db'));
  const own = await newKey(site, 'own.key');
  await site.services.get('server').stop('SIGTERM');
  const server = await site.startServer(...s3.flags, '--backup-recipient', own.recipient);

  await until('only the newest base is left in the folder', async () => {
    const left = await readdir(site.snapshotDir, { recursive: true });
    return left.filter((name) => name.endsWith('.db')).join() === `prod/${saved.id}.db`;
  });
  expect(await site.quorate.snapshots.list('prod')).toEqual([saved, base]);
  expect(await site.quorate.snapshots.list('gone')).toHaveLength(1);
  await until('the server has saved itself', async () => (await s3.keys(/^server/)).length > 0);
  for (const key of await s3.keys()) {
    const object = await s3.get(key);
    expect([key, object.toString('latin1', 0, 21), object.includes('plain-as-day')]).toEqual([
      key,
      'age-encryption.org/v1',
      false,
    ]);
  }
  const [data] = await s3.keys(new RegExp(`prod/.*${saved.id}.*db`));
  for (const key of [own.path, join(site.dir, 'server', 'backup.key')])
    expect(sha256Hex(await openWithAge(site, s3, data, key))).toBe(saved.sha256);
  expect(await openWithAge(site, s3, data, (await newKey(site, 'other.key')).path)).toBeUndefined();
  expect(server.stderr + server.stdout).not.toMatch(/AGE-SECRET-KEY|only-for-tests|Warning/);

  // The folder still has a sound copy, and a test restore must not be fooled by it.
  await s3.put(data, withBitFlipped(await s3.get(data), 5000));
  expect((await json(site, 'snapshot', 'verify', 'prod')).error).toMatchObject({ code: 'snapshot-damaged' });
  await succeeds(site, 'snapshot', 'delete', 'prod', saved.id);
  expect(await s3.keys(new RegExp(saved.id))).toEqual([]);
  await succeeds(site, 'snapshot', 'verify', 'prod', base.id);
  await succeeds(site, 'restore', 'prod', '--to-revision', `${revision}`, '--yes');
  expect(await contentsOf(endpoints[0])).toEqual({ password: 'plain-as-day' });
});

test('with the bucket away and no shared folder, a recovery and a restore work, and a save waits and says why', async ({
  site,
}) => {
  const s3 = await startObjectStore(site);
  await startWithTool(site, ['a', 'b', 'c'], ...s3.flags);
  await until('the first server has made the key', async () => (await s3.keys(/^keys/)).length > 0);
  const others = ['two', 'three'];
  for (const name of others)
    await site.startPart(
      'controller',
      name,
      ...s3.flags,
      '--snapshot-dir',
      join(site.dir, name, 'snapshots'),
    );
  const { endpoints } = await site.form('prod', ['a', 'b', 'c']);
  await whenSaving(site, 'prod');
  // Each chunk of a snapshot is asked of any server.
  for (const n of [1, 2, 3, 4]) await write(endpoints[0], `bulk/${n}`, noise(1_000_000, n));
  expect(others.map((name) => existsSync(join(site.dir, name, 'backup.key')))).toEqual([false, false]);

  s3.inject(OUTAGES.hangs);
  await write(endpoints[0], 'key', 'kept');
  await Promise.all(['b', 'c'].map((host) => site.killHost(host)));
  expect(await recoverOnceLost(site, 'prod')).toMatchObject({ ok: true });
  await whenSaving(site, 'prod');
  const revision = await write(endpoints[0], 'key', 'in the outage');
  await write(endpoints[0], 'key', 'a mistake');
  await succeeds(site, 'restore', 'prod', '--to-revision', `${revision}`, '--yes');
  expect(await contentsOf(endpoints[0])).toMatchObject({ key: 'in the outage' });
  await warned(site, 'snapshot-store-unavailable');
  expect((await succeeds(site, 'snapshot', 'list', 'prod')).stderr).toContain(`${s3.url} cannot be used`);
  const saving = site.launch(['snapshot', 'save', 'prod', '--json']);
  await site.viewWhere(
    'prod',
    ({ operation }) => operation?.waitingFor[0]?.code === 'snapshot-store-unavailable',
  );

  s3.inject();
  const { snapshot } = JSON.parse(await outputOf(saving));
  expect(await s3.keys(new RegExp(snapshot.id))).toHaveLength(2);
  await until('all has been sent', async () =>
    (await site.quorate.snapshots.list('prod')).every(({ pending }) => !pending),
  );
  await site.viewWhere('prod', ({ warnings }) => !warnings.some(({ code }) => code.startsWith('snapshot')));
  await whenInBucket(s3, revision);
  // Only the bucket has the snapshots now.
  for (const name of others) await site.services.get(name).stop('SIGTERM');
  await site.services.get('server').stop('SIGTERM');
  await rm(site.snapshotDir, { recursive: true });
  await site.startServer(...s3.flags);
  await succeeds(site, 'snapshot', 'get', 'prod', snapshot.id, '--out', join(site.dir, 'out.db'));
  await succeeds(
    site,
    'snapshot',
    'get',
    'prod',
    '--to-revision',
    `${revision}`,
    '--out',
    join(site.dir, 'point.db'),
  );
});

test('the bucket and one key, kept from before a rotation, bring back the server and every cluster on new machines', async ({
  site: fresh,
  onTestFailed,
}) => {
  const s3 = await startObjectStore(fresh);
  const lost = await Site.create();
  let closing: Promise<void>;
  const loseAll = () => (closing ??= lost.close());
  fresh.onClose(loseAll);
  onTestFailed(() => console.error(lost.transcript()));
  lost.moreEnv = s3.env;
  await startWithTool(lost, ['a', 'b', 'c', 'd'], ...s3.flags);
  const [made, key] = [join(lost.dir, 'server', 'backup.key'), join(fresh.dir, 'backup.key')];
  await until('the key has been made', () => rename(made, key).then(() => true));
  const { endpoints } = await lost.form('prod', ['a', 'b', 'c']);
  const queue = await lost.form('queue', ['d'], { tls: 'off', set: { 'quota-backend-bytes': '100000000' } });
  await Promise.all(['prod', 'queue'].map((cluster) => whenSaving(lost, cluster)));
  await write(queue.endpoints[0], 'from', 'before the rotation');
  await succeeds(lost, 'secret', 'rotate');
  lost.quorate = await lost.connectAs('operator');
  const { seq } = await lost.quorate.cluster('prod');
  await until('the server has saved that', async () =>
    (await s3.keys(/^server/)).some((name) => Number(/(\d+)\.backup/.exec(name)[1]) >= seq),
  );

  const writer = startWriter(endpoints);
  await until('a hundred writes are acknowledged', () => writer.acknowledged.length >= 100);
  const owed = writer.acknowledged.map(({ key }) => key);
  const revision = await write(endpoints[0], 'last', 'owed');
  await whenInBucket(s3, revision);
  const secret = await readFile(lost.secretFile);
  await loseAll();
  await writer.stop();

  const dir = join(fresh.dir, 'server');
  // A server that is started too early, with a copy of the secret and no log, must not replace the backups.
  const backups = await s3.keys(/^server/);
  await writeFile(fresh.secretFile, secret);
  const early = await fresh.startServer(...s3.flags);
  await early.printed('is of another event log');
  await Promise.all([early.stop('SIGTERM'), fresh.quorate.close(), rm(fresh.secretFile)]);
  await rm(dir, { recursive: true });
  fresh.quorate = undefined;
  expect(await s3.keys(/^server/)).toEqual(backups);

  const sh = await shellOn(fresh, { 'nats-server': `exec '${programs.natsServer}' "$@"` });
  const wrong = await json(
    fresh,
    'backup',
    'restore',
    s3.url,
    '--dir',
    dir,
    '--key',
    (await newKey(fresh, 'other.key')).path,
  );
  expect([wrong.error.code, existsSync(dir)]).toEqual(['wrong-key', false]);
  const page = (name: string) =>
    example('docs/object-storage.md', name)
      .replaceAll('s3://backups/quorate', s3.url)
      .replace('backup.key', key)
      .replace('/var/lib/quorate-server', dir);
  await outputOf(sh(page('restore-server')));
  await copyFile(join(dir, 'secret'), fresh.secretFile);
  const { setup } = await startWithTool(fresh, ['x', 'y', 'z'], ...s3.flags);
  // One new machine takes the name of a lost one.
  await succeeds(fresh, 'access', 'revoke', 'd');
  await fresh.startAgents(['d'], setup);
  // A slow store is waited for, and never taken for one that has nothing more.
  s3.inject(({ url }) => url.includes('list-type') && delay(1700));
  await outputOf(sh(page('restore-clusters')));
  s3.inject();

  const [prod, restoredQueue] = [await whenSaving(fresh, 'prod'), await whenSaving(fresh, 'queue')];
  expect(Object.keys(await contentsOf(prod.endpoints[0]))).toEqual(expect.arrayContaining([...owed, 'last']));
  expect(await contentsOf(restoredQueue.endpoints[0])).toEqual({ from: 'before the rotation' });
  expect([prod.health, restoredQueue.settings]).toEqual(['healthy', queue.settings]);
  await outputOf(sh(page('forget-hosts')));
  await fresh.viewWhere('prod', ({ warnings }) => warnings.length === 0);
  const saved = await fresh.quorate.snapshots.save('prod');
  const [data] = await s3.keys(new RegExp(`${saved.id}.*db`));
  expect(sha256Hex(await openWithAge(fresh, s3, data, key))).toBe(saved.sha256);
});
