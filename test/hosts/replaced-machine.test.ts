import { mkdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { etcdctlFlags } from '../support/etcd-credentials.ts';
import { findWarning, formWhole, idsByHost, isWhole, memberOn, readRepairs } from '../support/health.ts';
import type { Network } from '../support/network.ts';
import { test } from '../support/network-test.ts';
import { programs, type Site } from '../support/site.ts';
import { until } from '../support/until.ts';

const HOSTS = ['a', 'b', 'c'];

async function start(site: Site, network: Network) {
  await network.startAgents(HOSTS);
  const formed = await formWhole(site, 'prod', HOSTS);
  await until('a write succeeds', async () => (await network.etcdctl('a', 'put', 'key', 'kept')).code === 0);
  return formed;
}

/** Boots another machine, with another address, as `c`. Waits until its member serves what was written before. */
async function replaceC(site: Site, network: Network) {
  const { address } = await network.addHost('new-c');
  site.launchAgent('c', network.setup('new-c', { folder: 'new-c' }));
  const view = await site.viewWhere(
    'prod',
    (view) => isWhole(view) && memberOn(view, 'c').peerUrl.includes(`//${address}:`),
  );
  const { clientUrl, id, peerUrl } = memberOn(view, 'c');
  // The old machine's certificates are revoked, so another member's are borrowed.
  const [, ...tlsFlags] = etcdctlFlags([memberOn(view, 'a').clientUrl]);
  const read = site.spawn([
    ...network.wrapper('a'),
    programs.etcdctl,
    `--endpoints=${clientUrl}`,
    ...tlsFlags,
    'get',
    'key',
  ]);
  expect((await read.exited).stdout).toContain('kept');
  expect((await network.etcdctl('a', 'member', 'list')).stdout).toContain(`${id}, started, c, ${peerUrl}`);
  return view;
}

test('a new machine at a new address resumes the member from its data volume', async ({ site, network }) => {
  const formed = await start(site, network);

  await site.killHost('c');
  await mkdir(site.agentDir('new-c'));
  await rename(join(site.agentDir('c'), 'etcd'), join(site.agentDir('new-c'), 'etcd'));

  expect(idsByHost(await replaceC(site, network))).toEqual(idsByHost(formed));
  expect(await readRepairs(site, 'prod')).toEqual([]);
});

test('a machine that was replaced while it was only cut off disturbs nothing when it returns', async ({
  site,
  network,
}) => {
  const formed = await start(site, network);

  await network.cut('c', 'both');
  const replaced = await replaceC(site, network);
  expect(memberOn(replaced, 'c').id).not.toBe(memberOn(formed, 'c').id);
  expect(await site.etcdPids('c')).toHaveLength(1);

  await network.heal();
  await until('the old machine runs no etcd', async () => (await site.etcdPids('c')).length === 0);
  const view = await site.viewWhere(
    'prod',
    (view) => view.health === 'healthy' && findWarning(view, 'name-taken'),
  );
  expect(findWarning(view, 'name-taken').message).toContain(network.host('c').address);
  expect(idsByHost(view)).toEqual(idsByHost(replaced));
  expect(await readRepairs(site, 'prod')).toHaveLength(1);
});
