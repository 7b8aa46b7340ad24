import { existsSync } from 'node:fs';
import { readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import {
  damageData,
  findWarning,
  followersOf,
  formWhole,
  idsByHost,
  isWhole,
  readRepairs,
  waitForRebuild,
} from '../../support/health.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { etcdClient, startWriter } from '../../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];
const VALUE = 'the-right-value';

/** A cluster in whose members' databases one value has been written to disk. */
async function start(site: Site, hosts = HOSTS, more = {}) {
  await site.startServer();
  await site.startAgents(hosts);
  const view = await formWhole(site, 'prod', hosts, more);
  const client = etcdClient(view.endpoints[0], 10_000);
  await client
    .put('key')
    .value(VALUE)
    .then(() => client.close());
  for (const host of hosts) {
    const database = join(await site.dataFolder(host, 'prod'), 'member/snap/db');
    await until(`${host} has stored it`, async () => (await readFile(database)).includes(VALUE));
  }
  return view;
}

const changeValue = (site: Site, host: string) =>
  damageData(site, 'prod', host, async (folder) => {
    const database = join(folder, 'member/snap/db');
    await writeFile(
      database,
      (await readFile(database, 'latin1')).replaceAll(VALUE, 'the-wrong-value'),
      'latin1',
    );
  });

async function valuesAt(endpoints: string[]) {
  const clients = endpoints.map((url) => etcdClient(url, 10_000));
  return Promise.all(
    clients.map((client) =>
      client
        .get('key')
        .string()
        .finally(() => client.close()),
    ),
  );
}

function allRebuilt(site, formed) {
  const before = Object.values(idsByHost(formed));
  return site.viewWhere(
    'prod',
    (view) => isWhole(view) && view.members.every(({ id }) => !before.includes(id)),
    150_000,
  );
}

/** Kills every host and boots it again, and gives the acknowledged writes that are then missing. */
async function lostAfterPowerCut(site, { endpoints }, writer) {
  await Promise.all(HOSTS.map((host) => site.killHost(host)));
  await site.startAgents(HOSTS);
  await until('the cluster serves again', () => valuesAt(endpoints));
  return writer.lostAt(endpoints[0]);
}

test.concurrent('a member that starts with a changed value is named and rebuilt, in a compacted cluster too', async ({
  site,
}) => {
  const formed = await start(site);
  const [host] = followersOf(formed);
  expect((await site.etcdctl(formed.endpoints, 'compact', '--physical', '2')).code).toBe(0);
  await site.quorate.send('prod', 'pause');
  await changeValue(site, host);
  const named = await site.viewWhere('prod', (view) => findWarning(view, 'data-differs'));
  expect(named.health).toBe('degraded');
  expect(findWarning(named, 'data-differs').host).toBe(host);

  await site.quorate.send('prod', 'resume');
  const view = await waitForRebuild(site, formed, host);
  expect(await valuesAt(view.endpoints)).toEqual([VALUE, VALUE, VALUE]);
  const aside = (await site.events('prod')).find((event) => event.setAside).setAside;
  expect(await readFile(join(aside, 'member/snap/db'), 'latin1')).toContain('the-wrong-value');
});

test.concurrent("the CORRUPT alarm of etcd's own check is cleared once the member that differs has left", async ({
  site,
}) => {
  const formed = await start(site, HOSTS, { set: { 'experimental-corrupt-check-time': '1s' } });
  const [host] = followersOf(formed);
  await site.quorate.send('prod', 'pause');
  await changeValue(site, host);
  const alarmed = await site.viewWhere(
    'prod',
    (view) => findWarning(view, 'alarm') && findWarning(view, 'data-differs'),
  );
  expect(alarmed.health).toBe('unavailable');

  await site.quorate.send('prod', 'resume');
  const view = await waitForRebuild(site, formed, host);
  expect((await site.etcdctl(view.endpoints, 'put', 'more', 'writes')).code).toBe(0);
});

test.concurrent("a member that etcd's own check keeps from starting is rebuilt, since the others agree", async ({
  site,
}) => {
  const formed = await start(site, HOSTS, { set: { 'experimental-initial-corrupt-check': 'true' } });
  const [host] = followersOf(formed);
  await changeValue(site, host);
  await waitForRebuild(site, formed, host);
  expect(await readRepairs(site, 'prod')).toMatchObject([{ code: 'data-differs', host }]);
});

test.concurrent('members that lose their database, raft log and whole folder as they run lose no write', async ({
  site,
}) => {
  const formed = await start(site);
  const writer = startWriter(formed.endpoints, { pauseMs: 50 });
  site.onClose(writer.stop);
  const [a, b, c] = await Promise.all(HOSTS.map((host) => site.dataFolder(host, 'prod')));
  await Promise.all([
    rm(join(a, 'member/snap/db')),
    rm(join(b, 'member/wal'), { recursive: true }),
    rm(c, { recursive: true, maxRetries: 5 }),
  ]);
  // Without these folders, etcd exits within 30 s.
  await until('etcd has its folders again', () => [b, c].every((it) => existsSync(join(it, 'member/wal'))));

  await allRebuilt(site, formed);
  expect((await readRepairs(site, 'prod')).map(({ code }) => code)).toEqual(Array(3).fill('data-deleted'));
  const types = (await site.events('prod')).map(({ type }) => type);
  expect(
    types.filter((type) => /^(snapshot\.saved|membership\.(departed|promoted))$/.test(type)).join(),
  ).toMatch(
    /^snapshot\.saved(,(snapshot\.saved,)*membership\.departed,(snapshot\.saved,)*membership\.promoted){3}$/,
  );

  expect(await lostAfterPowerCut(site, formed, writer)).toEqual([]);
});

test.concurrent('members that all lose their database still give snapshots, to Quorate and to new members', async ({
  site,
}) => {
  // Once the raft log has been cut, a new member can only be sent the database.
  const formed = await start(site, HOSTS, { set: { 'snapshot-count': '10' } });
  const writer = startWriter(formed.endpoints, { pauseMs: 50 });
  site.onClose(writer.stop);
  await until('the raft log has been cut', () => writer.acknowledged.length > 30);
  for (const host of HOSTS) await rm(join(await site.dataFolder(host, 'prod'), 'member/snap/db'));

  await site.viewWhere('prod', (view) => view.snapshots.count > 0);
  await allRebuilt(site, formed);
  for (const { setAside } of (await site.events('prod')).filter((event) => event.setAside))
    expect(await readdir(join(setAside, 'member/snap'))).not.toContain('db');

  expect(await lostAfterPowerCut(site, formed, writer)).toEqual([]);
});

test.concurrent('a copy in place of the database is noticed, and a defragmentation puts the real one back', async ({
  site,
}) => {
  await start(site, ['a']);
  const folder = join(await site.dataFolder('a', 'prod'), 'member/snap');
  const other = (await readFile(join(folder, 'db'), 'latin1')).replaceAll(VALUE, 'the-wrong-value');
  await writeFile(join(folder, 'copy'), other, 'latin1');
  await rename(join(folder, 'copy'), join(folder, 'db'));
  const view = await site.viewWhere('prod', (it) => findWarning(it, 'only-voter') && it.snapshots.count > 0);
  expect(findWarning(view, 'data-deleted').message).toContain('member/snap/db');
  const saved = join(site.snapshotDir, 'prod', `${view.snapshots.latest.id}.db`);
  expect((await readFile(saved)).includes(VALUE)).toBe(true);
  expect((await site.cli('restart', 'prod', '--allow-downtime')).stderr).toContain('a is not stopped');

  expect((await site.cli('defrag', 'prod', '--allow-downtime')).code).toBe(0);
  await site.viewWhere('prod', isWhole);
});
