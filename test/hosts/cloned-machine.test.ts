import { cp, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import {
  findWarning,
  followersOf,
  formWhole,
  heartbeats,
  idsByHost,
  isWhole,
  memberOn,
  readRepairs,
} from '../support/health.ts';
import type { Network } from '../support/network.ts';
import { test } from '../support/network-test.ts';
import type { Site } from '../support/site.ts';
import { until } from '../support/until.ts';

const HOSTS = ['a', 'b', 'c'];

/** Forms a cluster, and copies a follower's folders to the host `copy` while the follower goes on. */
async function cloned(site: Site, network: Network) {
  await network.startAgents(HOSTS);
  const formed = await formWhole(site, 'prod', HOSTS);
  const [original] = followersOf(formed);
  await cp(site.agentDir(original), site.agentDir('copy'), { recursive: true, verbatimSymlinks: true });
  await rm(join(site.agentDir('copy'), 'lock'), { force: true });
  await until(
    'a write succeeds',
    async () => (await network.etcdctl(original, 'put', 'key', 'kept')).code === 0,
  );
  const { address } = await network.addHost('copy');
  const ports = `${site.firstPort(original)}-${site.firstPort(original) + 1}`;
  const boot = (more = {}) =>
    site.launchAgent(original, network.setup('copy', { folder: 'copy', args: ['--ports', ports], ...more }));
  return { formed, original, address, boot, pids: await site.etcdPids(original) };
}

async function certificateOf(site: Site, folder: string) {
  const name = (await site.dataFolder(folder, 'prod')).split('/').at(-1);
  return readFile(join(site.agentDir(folder), 'tls', name, 'peer.crt'), 'utf8');
}

test('a copy starts nothing and gets nothing while the original lives, and is rebuilt once that is gone', async ({
  site,
  network,
}) => {
  const { formed, original, address, boot, pids } = await cloned(site, network);
  const stages = await site.stages('prod', original);

  const copy = boot();
  await Promise.all(['already runs at', 'is refused a certificate'].map((text) => copy.printed(text)));
  await site.viewWhere('prod', (view) => findWarning(view, 'name-taken')?.message.includes(address));
  await site.services.get(original).stop();
  await site.viewWhere('prod', (view) => findWarning(view, 'name-taken')?.message.includes('still answers'));
  await heartbeats(site, [formed.leader], 3);
  expect([await site.etcdPids('copy'), await site.etcdPids(original)]).toEqual([[], pids]);
  expect(await certificateOf(site, 'copy')).toBe(await certificateOf(site, original));
  expect([await site.stages('prod', original), await readRepairs(site, 'prod')]).toEqual([stages, []]);

  await site.signalEtcd(original, 'SIGKILL');
  const view = await site.viewWhere(
    'prod',
    (view) => isWhole(view) && memberOn(view, original).peerUrl.includes(address),
  );
  expect(memberOn(view, original).id).not.toBe(memberOn(formed, original).id);
  expect(await readRepairs(site, 'prod')).toMatchObject([
    { message: expect.stringContaining('outdated copy') },
  ]);
});

test('with no control plane, a copy that cannot reach the original asks its peers', async ({
  site,
  network,
}) => {
  const { original, boot, pids } = await cloned(site, network);
  await site.services.get('server').stop('SIGTERM');
  await network.cutBetween(original, 'copy');

  await boot().printed('is connected to it');
  expect([await site.etcdPids('copy'), await site.etcdPids(original)]).toEqual([[], pids]);
});

test('a copy that is given the address of the original does not speak for it', async ({ site, network }) => {
  const { formed, original, boot, pids } = await cloned(site, network);
  const args = [
    '--ports',
    `${site.firstPort(original)}-${site.firstPort(original) + 1}`,
    '--listen-address',
    '0.0.0.0',
  ];

  await boot({ address: network.host(original).address, args }).printed('already runs at');
  const view = await site.viewWhere(
    'prod',
    (view) => view.health === 'healthy' && findWarning(view, 'name-taken'),
  );
  expect(idsByHost(view)).toEqual(idsByHost(formed));
  expect([await site.etcdPids('copy'), await site.etcdPids(original)]).toEqual([[], pids]);
});

test('a host that has really moved serves again with no control plane', async ({ site, network }) => {
  await network.startAgents(HOSTS);
  await formWhole(site, 'prod', HOSTS);
  await site.services.get('server').stop('SIGTERM');
  await site.killHost('c');
  await network.changeAddress('c');
  site.launchAgent('c', network.setup('c'));
  await until('it starts its member', async () => (await site.etcdPids('c')).length === 1);
  await site.services.get('c').printed('voter');
});
