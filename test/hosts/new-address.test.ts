import { expect } from 'vitest';
import { findWarning, formWhole, idsByHost, isWhole, memberOn, readRepairs } from '../support/health.ts';
import type { Network } from '../support/network.ts';
import { test } from '../support/network-test.ts';
import type { Site } from '../support/site.ts';
import { until } from '../support/until.ts';

const HOSTS = ['a', 'b', 'c'];

const writeThrough = (network: Network, host: string) =>
  until('a write succeeds', async () => (await network.etcdctl(host, 'put', 'key', 'kept')).code === 0);

async function start(site: Site, network: Network) {
  await network.startAgents(HOSTS);
  const formed = await formWhole(site, 'prod', HOSTS);
  await writeThrough(network, 'a');
  return formed;
}

async function rebootOnNewAddresses(site: Site, network: Network, hosts: string[]) {
  await Promise.all(hosts.map((host) => site.killHost(host)));
  for (const host of hosts) await network.changeAddress(host);
  await network.startAgents(hosts);
}

/** Waits until the cluster is whole, and both Quorate and etcd list each member where its host now is. */
async function followed(site: Site, network: Network, hosts: string[]) {
  const urlOf = (host: string, offset: number) =>
    `https://${network.host(host).address}:${site.firstPort(host) + offset}`;
  const view = await site.viewWhere(
    'prod',
    (view) => isWhole(view) && hosts.every((host) => memberOn(view, host).peerUrl === urlOf(host, 1)),
  );
  expect(view.endpoints).toEqual(hosts.map((host) => urlOf(host, 0)));
  const wanted = hosts.map((host) => [
    memberOn(view, host).id,
    host,
    urlOf(host, 1),
    urlOf(host, 0),
    'false',
  ]);
  await until('etcd lists every member as a voter at its new address', async () => {
    const { stdout } = await network.etcdctl('a', 'member', 'list');
    const rows = stdout.trim().split('\n');
    expect(rows.map((row) => row.replace(/^(\w+), started/, '$1').split(', ')).sort()).toEqual(wanted.sort());
    return true;
  });
  return view;
}

const valueOn = async (network: Network, host: string) =>
  (await network.etcdctl(host, 'get', 'key', '--print-value-only')).stdout.trim();

test('hosts that return on new addresses keep their ids: one, then two of three at once', async ({
  site,
  network,
}) => {
  const formed = await start(site, network);

  await rebootOnNewAddresses(site, network, ['c']);
  expect(idsByHost(await followed(site, network, HOSTS))).toEqual(idsByHost(formed));

  // A member syncs that a change was committed only with the next entry, and would otherwise forget c's move.
  for (const host of HOSTS) await writeThrough(network, host);
  await rebootOnNewAddresses(site, network, ['a', 'b']);
  expect(idsByHost(await followed(site, network, HOSTS))).toEqual(idsByHost(formed));
  expect(await valueOn(network, 'b')).toBe('kept');
  expect(await readRepairs(site, 'prod')).toEqual([]);
});

test('an etcd left running on an address that its host has lost is moved', async ({ site, network }) => {
  const formed = await start(site, network);

  await site.services.get('c').stop();
  await network.changeAddress('c');
  await network.startAgents(['c']);

  expect(idsByHost(await followed(site, network, HOSTS))).toEqual(idsByHost(formed));
  expect(await site.etcdPids('c')).toHaveLength(1);
  expect(await valueOn(network, 'c')).toBe('kept');
});

test('when all have moved the reason says so, and one old address is enough to heal', async ({
  site,
  network,
}) => {
  const formed = await start(site, network);
  const { address } = network.host('a');

  await rebootOnNewAddresses(site, network, HOSTS);
  const view = await site.viewWhere('prod', (view) => findWarning(view, 'all-moved'));
  expect(view).toMatchObject({ health: 'unavailable', available: false });
  expect(findWarning(view, 'all-moved').hint).toMatch(/old address.*recovered/);

  await site.killHost('a');
  await network.changeAddress('a', address);
  await network.startAgents(['a']);
  expect(idsByHost(await followed(site, network, HOSTS))).toEqual(idsByHost(formed));
  expect(await valueOn(network, 'c')).toBe('kept');
});

test('a learner that has moved is added afresh, never made a voter by an update', async ({
  site,
  network,
}) => {
  const slow = await site.gatedEtcd('b');
  await Promise.all([network.startAgents(['a']), network.startAgents(['b'], { etcdBin: slow.path })]);
  await formWhole(site, 'prod', ['a']);
  const adding = await site.quorate.send('prod', 'add', { hosts: ['b'] });
  const first = memberOn(await site.viewWhere('prod', (view) => memberOn(view, 'b').id), 'b');
  await until('its etcd has been launched', async () => (await site.etcdPids('b')).length > 0);

  await rebootOnNewAddresses(site, network, ['b']);
  await site.viewWhere('prod', (view) => ![null, first.id].includes(memberOn(view, 'b').id));
  // As a voter that does not run, it would have cost the cluster its quorum.
  expect((await network.etcdctl('a', 'put', 'key', 'kept')).code).toBe(0);
  await slow.open();

  await adding.wait();
  const view = await site.viewWhere('prod', ({ health, settled }) => health === 'healthy' && settled);
  expect(memberOn(view, 'b')).toMatchObject({
    stage: 'voter',
    peerUrl: expect.stringContaining(`//${network.host('b').address}:`),
  });
  const { stdout } = await network.etcdctl('a', 'member', 'list');
  expect(stdout).toContain(memberOn(view, 'b').id);
  expect(stdout).not.toContain(first.id);
  expect(await valueOn(network, 'b')).toBe('kept');
});
