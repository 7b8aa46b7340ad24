import { mkdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import {
  findWarning,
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

const HOSTS = ['a', 'b', 'c'];

async function start(site: Site) {
  await site.startServer();
  await site.startAgents(HOSTS);
  const formed = await formWhole(site, 'prod', HOSTS);
  await site.etcdctl(formed.endpoints, 'put', 'key', 'kept');
  return formed;
}

const valueAt = async (site: Site, endpoint: string) =>
  (await site.etcdctl([endpoint], 'get', 'key', '--print-value-only')).stdout.trim();

test.concurrent('a new machine that is given the data volume resumes the member', async ({ site }) => {
  const formed = await start(site);

  await site.killHost('c');
  await mkdir(site.agentDir('new-c'));
  await rename(join(site.agentDir('c'), 'etcd'), join(site.agentDir('new-c'), 'etcd'));
  site.launchAgent('c', { folder: 'new-c' });

  await until('etcd runs on the new machine', async () => (await site.etcdPids('new-c')).length === 1);
  const view = await site.viewWhere('prod', isWhole);
  expect(idsByHost(view)).toEqual(idsByHost(formed));
  expect(await valueAt(site, memberOn(view, 'c').clientUrl)).toBe('kept');
  expect(await readRepairs(site, 'prod')).toEqual([]);
});

test.concurrent('a new machine with an empty disk has the member rebuilt, and the old one stays out', async ({
  site,
}) => {
  const formed = await start(site);

  await site.killHost('c');
  site.launchAgent('c', { folder: 'new-c' });
  const view = await waitForRebuild(site, formed, 'c');
  expect(await valueAt(site, memberOn(view, 'c').clientUrl)).toBe('kept');
  expect(await readRepairs(site, 'prod')).toMatchObject([{ code: 'data-lost', host: 'c' }]);
  const pids = await site.etcdPids('new-c');
  expect(pids).toHaveLength(1);

  await site.launchAgent('c').printed('name-taken');
  await heartbeats(site, ['a', 'b'], 2);
  await until('the old machine runs no etcd', async () => (await site.etcdPids('c')).length === 0);
  const after = await site.quorate.cluster('prod');
  expect(after.health).toBe('healthy');
  expect(idsByHost(after)).toEqual(idsByHost(view));
  expect(await site.etcdPids('new-c')).toEqual(pids);
});

test.concurrent('a second agent is refused while the first reports or its etcd answers', async ({ site }) => {
  const formed = await start(site);
  const pids = await site.etcdPids();
  const undisturbed = async () => {
    const view = await site.quorate.cluster('prod');
    expect(view).toMatchObject({ health: 'healthy', endpoints: formed.endpoints });
    expect(idsByHost(view)).toEqual(idsByHost(formed));
    expect(await site.etcdPids()).toEqual(pids);
    const registrations = (await site.events()).filter(({ type }) => type === 'host.registered');
    expect(registrations).toHaveLength(HOSTS.length);
  };

  const duplicate = site.launchAgent('c', { folder: 'rival' });
  await duplicate.printed(/name-taken.*cannot be c/);
  const warned = await site.viewWhere('prod', (view) => findWarning(view, 'name-taken'));
  expect(findWarning(warned, 'name-taken').host).toBe('c');
  await undisturbed();

  await site.services.get('c').stop();
  await duplicate.printed('etcd still answers its peers');
  await undisturbed();

  await site.signalEtcd('c', 'SIGKILL');
  await waitForRebuild(site, formed, 'c');
  expect(await site.etcdPids('rival')).toHaveLength(1);
});
