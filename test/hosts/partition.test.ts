import { expect } from 'vitest';
import {
  findWarning,
  followersOf,
  formWhole,
  idsByHost,
  isWhole,
  memberOn,
  readRepairs,
  signalHost,
  waitForVerdict,
} from '../support/health.ts';
import type { Network } from '../support/network.ts';
import { test } from '../support/network-test.ts';
import type { Site } from '../support/site.ts';
import { until } from '../support/until.ts';

const HOSTS = ['a', 'b', 'c'];
const ONE_DOWN = { health: 'degraded', available: true, failureTolerance: 0 };

/** A healthy cluster, and a check that it has become whole again with the very same processes and members. */
async function start(site: Site, network: Network, more?: object) {
  await network.startAgents(HOSTS);
  const formed = await formWhole(site, 'prod', HOSTS, more);
  const pids = await site.etcdPids();
  async function healed() {
    const view = await site.viewWhere('prod', isWhole);
    await waitForVerdict(site, 'prod', 'healthy');
    expect(idsByHost(view)).toEqual(idsByHost(formed));
    expect(await site.etcdPids()).toEqual(pids);
    expect(HOSTS.filter((host) => site.services.get(host).running)).toEqual(HOSTS);
    expect(await readRepairs(site, 'prod')).toEqual([]);
    return view;
  }
  return { formed, healed };
}

const writes = (network: Network, host: string, value: string) =>
  until(`a write through ${host} succeeds`, async () => {
    return (await network.etcdctl(host, 'put', 'key', value)).code === 0;
  });
const reads = (network: Network, host: string, value: string) =>
  until(`${host} has ${value}`, async () => {
    return (await network.etcdctl(host, 'get', 'key', '--print-value-only')).stdout.trim() === value;
  });

test('a leader cut off from its peers alone is down, and rejoins with no restart', async ({
  site,
  network,
}) => {
  const { formed, healed } = await start(site, network);
  const [other] = followersOf(formed);

  await network.cut(formed.leader, 'etcd');
  const view = await site.viewWhere(
    'prod',
    (view) => memberOn(view, formed.leader).health === 'down' && view.leader !== null,
  );
  expect(view).toMatchObject(ONE_DOWN);
  expect(view.leader).not.toBe(formed.leader);
  expect(memberOn(view, formed.leader).reason.code).toMatch(/^member-(unreachable|cut-off)$/);
  expect((await site.quorate.hosts()).map(({ online }) => online)).toEqual([true, true, true]);
  await writes(network, other, 'while cut');

  await network.heal();
  await healed();
  await reads(network, formed.leader, 'while cut');
});

test('a cluster split three ways is unavailable, and comes back with no restart', async ({
  site,
  network,
}) => {
  const { healed } = await start(site, network);

  await Promise.all([network.cut('a', 'etcd'), network.cut('b', 'etcd')]);
  const view = await site.viewWhere('prod', ({ health }) => health === 'unavailable');
  expect(view).toMatchObject({ available: false, failureTolerance: 0 });
  expect(view.summary).toContain('no quorum');
  expect((await network.etcdctl('c', '--command-timeout=1s', 'put', 'key', 'split')).code).not.toBe(0);

  await network.heal();
  await healed();
  await writes(network, 'c', 'joined');
});

test('hosts cut off from the bus alone go on serving: one is a warning, all are unknown', async ({
  site,
  network,
}) => {
  const { healed } = await start(site, network);

  await network.cut('c', 'nats');
  const view = await site.viewWhere('prod', (view) => findWarning(view, 'agent-silent'));
  expect(view).toMatchObject({ health: 'healthy', available: true, failureTolerance: 1 });
  expect(findWarning(view, 'agent-silent').host).toBe('c');
  expect(memberOn(view, 'c').health).toBe('up');

  await Promise.all([network.cut('a', 'nats'), network.cut('b', 'nats')]);
  const blind = await site.viewWhere('prod', (view) => view.members.every((it) => it.health === 'unknown'));
  expect(blind).toMatchObject({ health: 'unknown', available: null, leader: null });
  await writes(network, 'c', 'with no bus');

  await network.heal();
  await healed();
});

test('a host cut off from both is down, and rejoins with no restart', async ({ site, network }) => {
  const { formed, healed } = await start(site, network);
  const [lost, other] = followersOf(formed);

  await network.cut(lost, 'both');
  const early = await site.viewWhere('prod', (view) => memberOn(view, lost).health === 'down');
  expect(early).toMatchObject(ONE_DOWN);
  await until(`${lost} is offline`, async () => (await site.quorate.hosts()).some(({ online }) => !online));
  const late = await site.quorate.cluster('prod');
  expect(late).toMatchObject(ONE_DOWN);
  expect(memberOn(late, lost)).toMatchObject({ health: 'down', reason: { code: 'member-unreachable' } });
  expect(memberOn(late, lost).reason.message).toContain(network.host(lost).address);
  await writes(network, other, 'while cut');

  await network.heal();
  await healed();
  await reads(network, lost, 'while cut');
});

test('traffic dropped between two peers only is a warning that names the pair', async ({ site, network }) => {
  const { formed, healed } = await start(site, network, { policy: { autoMoveLeader: false } });
  const [one, other] = followersOf(formed);
  const broken = ({ warnings }) => warnings.filter(({ code }) => code === 'link-broken');

  await network.cutBetween(one, other);
  const view = await site.viewWhere('prod', (view) => broken(view).length === 2);
  expect(broken(view).map(({ message }) => message)).toEqual([
    expect.stringContaining(`${one} cannot reach ${other}`),
    expect.stringContaining(`${other} cannot reach ${one}`),
  ]);
  expect(view.available).toBe(true);
  expect(view.members.map(({ health }) => health)).toEqual(['up', 'up', 'up']);
  await network.heal();
  const { leader } = await healed();

  // With the leader at one end, the member at the other gets no entries.
  const [starved] = followersOf({ ...formed, leader });
  await network.cutBetween(leader, starved);
  const worse = await site.viewWhere('prod', (view) => memberOn(view, starved).health === 'down');
  expect(worse).toMatchObject({ ...ONE_DOWN, leader });
  expect(findWarning(worse, 'link-broken').message).toMatch(
    new RegExp(`${leader} cannot reach ${starved}|${starved} cannot reach ${leader}`),
  );
  await network.heal();
  await healed();
});

test('a frozen host is down, and carries on when it thaws', async ({ site, network }) => {
  const { formed, healed } = await start(site, network);
  const [other] = followersOf(formed);

  await signalHost(site, formed.leader, 'SIGSTOP');
  const view = await site.viewWhere('prod', (view) => memberOn(view, formed.leader).health === 'down');
  expect(view).toMatchObject(ONE_DOWN);
  await writes(network, other, 'while frozen');
  await until('it is offline', async () => (await site.quorate.hosts()).some(({ online }) => !online));
  expect(await site.quorate.cluster('prod')).toMatchObject(ONE_DOWN);

  await signalHost(site, formed.leader, 'SIGCONT');
  await healed();
  await reads(network, formed.leader, 'while frozen');
});
