import { open, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { expect } from 'vitest';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { waitUntilBlocked } from '../../support/causes.ts';
import {
  damageData,
  findWarning,
  followersOf,
  formWhole,
  heartbeats,
  idsByHost,
  isWhole,
  memberOn,
  readRepairs,
  waitForRebuild,
} from '../../support/health.ts';
import type { Site } from '../../support/site.ts';
import { test } from '../../support/test.ts';
import { until } from '../../support/until.ts';
import { startWriter } from '../../support/writer.ts';

const HOSTS = ['a', 'b', 'c'];

async function start(site: Site, hosts = HOSTS) {
  await site.startServer();
  await site.startAgents(hosts);
  return formWhole(site, 'prod', hosts);
}

async function startWriting(site: Site, endpoints: string[]) {
  const writer = startWriter(endpoints, { pauseMs: 50 });
  site.onClose(writer.stop);
  await until('writes are acknowledged', () => writer.acknowledged.length >= 10);
  return writer;
}

const walIn = async (folder: string) => {
  const wal = join(folder, 'member', 'wal');
  return join(wal, (await readdir(wal)).filter((name) => name.endsWith('.wal')).sort()[0]);
};

/** Overwrites part of a file, as a failing disk does. */
async function scribble(path: string, at: number, length: number) {
  const file = await open(path, 'r+');
  await file.write(Buffer.alloc(length, 0xa5), 0, length, at).finally(() => file.close());
}

/** Changes one stored key, so that the log reads well until that entry's checksum. */
async function rotEntry(folder: string) {
  const wal = await walIn(folder);
  await scribble(wal, (await readFile(wal)).indexOf('writer-'), 4);
}

test.concurrent('a crashed etcd restarts, and a cluster returns from a power cut, with no command', async ({
  site,
}) => {
  const formed = await start(site);
  const writer = await startWriting(site, formed.endpoints);

  const [crashed] = followersOf(formed);
  await site.signalEtcd(crashed, 'SIGKILL');
  await until('it has failed and votes again', async () =>
    String(await site.stages('prod', crashed)).endsWith('voter,failed,started,voter'),
  );
  await site.viewWhere('prod', isWhole);

  await Promise.all([...HOSTS.map((host) => site.killHost(host)), site.services.get('server').stop()]);
  for (const host of HOSTS) site.launchAgent(host);
  const before = writer.acknowledged.length;
  await until('etcd serves with no control plane', () => writer.acknowledged.length > before + 1);
  await site.startServer();

  expect(idsByHost(await site.viewWhere('prod', isWhole))).toEqual(idsByHost(formed));
  expect(await writer.lostAt(formed.endpoints[0])).toEqual([]);
  expect(await readRepairs(site, 'prod')).toEqual([]);
  expect(await site.etcdPids()).toHaveLength(3);
});

test.concurrent('wiped and damaged members are rebuilt under new ids, up to a limit', async ({ site }) => {
  let view = await start(site);
  const writer = await startWriting(site, view.endpoints.slice(0, 2));
  const ownEndpoint = memberOn(view, 'c').clientUrl;

  const damaged = await site.dataFolder('c', 'prod');
  await damageData(site, 'prod', 'c', rotEntry);
  view = await waitForRebuild(site, view, 'c');
  const aside = join(dirname(damaged), 'set-aside', basename(damaged));
  expect((await readFile(await walIn(aside))).includes(Buffer.alloc(4, 0xa5))).toBe(true);
  expect(await site.events('prod')).toContainEqual(expect.objectContaining({ host: 'c', setAside: aside }));

  await damageData(site, 'prod', 'c');
  view = await waitForRebuild(site, view, 'c');
  await damageData(site, 'prod', 'c', async (folder) => scribble(await walIn(folder), 0, 512));
  view = await waitForRebuild(site, view, 'c');
  expect(await writer.lostAt(ownEndpoint)).toEqual([]);
  expect((await readRepairs(site, 'prod')).map(({ code }) => code)).toEqual([
    'data-damaged',
    'data-lost',
    'data-damaged',
  ]);

  await damageData(site, 'prod', 'c');
  const limited = await site.viewWhere('prod', (view) => findWarning(view, 'repairs-limited'));
  expect(limited).toMatchObject({ health: 'degraded', available: true });
  expect(findWarning(limited, 'repairs-limited').hint).toContain('quorate replace prod c c');
  expect(await readRepairs(site, 'prod')).toHaveLength(TIMING.repairs.most);
  await site.quorate.send('prod', 'replace', { old: 'c', new: 'c' });
  await waitForRebuild(site, view, 'c');
});

test.concurrent('a rebuild waits for a quorum of the others, and while the cluster is paused', async ({
  site,
}) => {
  const formed = await start(site);
  await site.etcdctl(formed.endpoints, 'put', 'key', 'kept');

  await site.killHost('b');
  await damageData(site, 'prod', 'c');
  await waitUntilBlocked(site, 'prod', 'c', 'data-lost');
  const stuck = await site.viewWhere(
    'prod',
    (view) => view.health === 'unavailable' && findWarning(view, 'needs-recovery'),
  );
  expect(findWarning(stuck, 'needs-recovery')).toMatchObject({
    host: 'c',
    hint: expect.stringContaining('quorate recover prod'),
  });

  await site.quorate.send('prod', 'pause', {});
  await site.startAgents(['b']);
  await site.viewWhere('prod', ({ health }) => health === 'degraded');
  await heartbeats(site, HOSTS, 2);
  expect(await readRepairs(site, 'prod')).toEqual([]);
  expect(await site.etcdPids('c')).toEqual([]);
  expect((await site.memberList([memberOn(formed, 'a').clientUrl])).map(({ id }) => id)).toEqual(
    Object.values(idsByHost(formed)),
  );

  await site.quorate.send('prod', 'resume', {});
  const view = await waitForRebuild(site, formed, 'c');
  expect((await site.etcdctl([memberOn(view, 'c').clientUrl], 'get', 'key')).stdout).toContain('kept');
});

test.concurrent('silence starts no repair, and two members that lost their data are rebuilt in turn', async ({
  site,
}) => {
  const hosts = [...HOSTS, 'd', 'e'];
  const formed = await start(site, hosts);

  for (const host of ['d', 'e']) {
    await site.killHost(host);
    await until(`etcd on ${host} is gone`, async () => (await site.etcdPids(host)).length === 0);
    await rm(await site.dataFolder(host, 'prod'), { recursive: true });
  }
  await until('both are offline', async () => {
    return (await site.quorate.hosts()).filter(({ online }) => !online).length === 2;
  });
  await heartbeats(site, HOSTS, 1);
  expect(await readRepairs(site, 'prod')).toEqual([]);
  expect(idsByHost(await site.quorate.cluster('prod'))).toEqual(idsByHost(formed));

  await site.startAgents(['d', 'e']);
  const view = await site.viewWhere(
    'prod',
    (view) =>
      isWhole(view) && ['d', 'e'].every((host) => memberOn(view, host).id !== memberOn(formed, host).id),
  );
  const listed = await site.memberList(view.endpoints);
  expect(Object.fromEntries(listed.map(({ host, id }) => [host, id]))).toEqual(idsByHost(view));
  // Old etcd admits nobody while a voter is dead, so both may leave before either joins. No two steps overlap.
  const steps = (await site.events('prod')).filter(({ type }) => type.startsWith('step.'));
  expect(steps.map(({ type }) => type).join(' ')).toMatch(/^(step\.opened step\.closed ?)+$/);
  const joins = (await site.events('prod')).filter(({ type }) =>
    /^membership\.(admitted|promoted)$/.test(type),
  );
  expect(joins.map(({ host }) => host).join('')).toMatch(/^(ddee|eedd)$/);
});

test.concurrent('a member whose database file is ruined, in its header or its pages, is rebuilt', async ({
  site,
}) => {
  let view = await start(site);
  const database = (folder: string) => join(folder, 'member', 'snap', 'db');

  await damageData(site, 'prod', 'c', (folder) => writeFile(database(folder), Buffer.alloc(65_536, 0xa5)));
  view = await waitForRebuild(site, view, 'c');
  await damageData(site, 'prod', 'c', (folder) => scribble(database(folder), 8192, 65_536));
  await waitForRebuild(site, view, 'c');
  expect((await readRepairs(site, 'prod')).map(({ code }) => code)).toEqual(['data-damaged', 'data-damaged']);
});
