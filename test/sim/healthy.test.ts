// These tests run operations with no faults, and check what an operator is shown and how often leadership moves.

import { describe, expect, test } from 'vitest';
import { plan } from '../../shared/domain/engine/plan.ts';
import { clusterView } from '../../shared/domain/views/cluster.ts';
import { findAlarms } from '../support/alarms.ts';
import { NEW, OLD } from './fakes/programs.ts';
import { World } from './world.ts';

const HOSTS = [...'abcde'];
const SEEDS = [1, 3];

/**
 * Forms the cluster `x`. Records each leadership transfer, and the alarms in every view that its controller could have
 * shown.
 */
async function formCluster(seed: number, founders: string, more = {}) {
  const alarms = new Set<string>();
  const moves: string[] = [];
  const world = new World(seed, HOSTS, {
    planner(assessment, newId) {
      for (const alarm of findAlarms(clusterView(assessment))) alarms.add(alarm);
      return plan(assessment, newId);
    },
    etcd: (real) =>
      new Proxy(real, {
        get:
          (_, name) =>
          (...args) => {
            if (name === 'moveLeader') moves.push(args[0].host);
            return real[name](...args);
          },
      }),
  });
  for (const service of ['controller-1', 'projector']) world.start(service);
  for (const host of world.hosts.values()) {
    host.programs.installed.push(NEW);
    host.bootMs = seed * seed * 200;
    world.boot(host.name);
  }
  await world.run(1000);
  const { quorate, time } = world;
  const finish = (sent) => time.drive(sent.then((receipt) => receipt.wait()));
  const send = (verb: string, body = {}) => finish(quorate.send('x', verb, body));
  await send('form', { hosts: [...founders], etcdVersion: '3.5', ...more });
  const [group] = world.network.groups.values();
  const toHost = (host: string, verb: string) => finish(quorate.sendToHost(host, verb, {}));
  /** Makes the member on this host the leader. */
  const elect = (host: string) =>
    group.moveLeader(group.leader, [...group.nodes].find((node) => node.host === host).id);
  return { world, alarms, moves, send, toHost, elect };
}

type Cluster = Awaited<ReturnType<typeof formCluster>>;

async function reboot({ toHost }: Cluster, hosts: string) {
  for (const host of hosts) for (const verb of ['drain', 'undrain']) await toHost(host, verb);
}

async function restore({ world: { quorate, time }, send }: Cluster) {
  const { id } = await time.drive(quorate.snapshots.save('x'));
  await send('restore', { snapshot: id, confirm: (await time.drive(quorate.cluster('x'))).incarnation });
}

/** Each row has a name, the founders, the number of leadership transfers expected when `a` leads, and the operation. */
const OPERATIONS: [string, string, number, (cluster: Cluster) => Promise<unknown>][] = [
  ['add to one member', 'a', 0, ({ send }) => send('add', { hosts: ['b', 'c'] })],
  ['add to three members', 'abc', 0, ({ send }) => send('add', { hosts: ['d', 'e'] })],
  ['replace', 'abc', 1, ({ send }) => send('replace', { old: 'a', new: 'd' })],
  ['replace in place', 'abc', 1, ({ send }) => send('replace', { old: 'a', new: 'a' })],
  ['remove', 'abc', 1, ({ send }) => send('remove', { hosts: ['a', 'b'] })],
  ['restart', 'abc', 1, ({ send }) => send('restart')],
  ['upgrade', 'abc', 1, ({ send }) => send('upgrade', { to: NEW })],
  [
    'upgrade and downgrade',
    'abc',
    2,
    ({ send }) => send('upgrade', { to: NEW }).then(() => send('downgrade', { to: OLD })),
  ],
  ['defrag', 'abc', 1, ({ send }) => send('defrag')],
  ['drain and undrain', 'abc', 1, (cluster) => reboot(cluster, 'a')],
  ['restore', 'abc', 0, restore],
];

test.for(OPERATIONS)(
  '%s shows nothing alarming at any instant, and moves leadership no more than it must',
  async ([, founders, handovers, operate]) => {
    for (const seed of SEEDS) {
      const cluster = await formCluster(seed, founders);
      cluster.elect('a');
      await cluster.world.run(1000);
      await operate(cluster);
      await cluster.world.run(2000);
      expect([...cluster.alarms, ...cluster.world.violations]).toEqual([]);
      expect(cluster.moves).toHaveLength(handovers);
    }
  },
);

describe('leadership goes to a member that has had its step', () => {
  test.for(SEEDS)('when hosts are drained one after another (seed %i)', async (seed) => {
    const cluster = await formCluster(seed, 'abcde');
    cluster.elect('d');
    await reboot(cluster, 'edcba');
    expect(cluster.moves).toEqual(['d']);
  });

  test.for(SEEDS)('when members are replaced one after another (seed %i)', async (seed) => {
    const { elect, send, moves } = await formCluster(seed, 'abc');
    elect('a');
    await send('replace', { old: 'a', new: 'd' });
    await send('replace', { old: 'b', new: 'e' });
    await send('replace', { old: 'c', new: 'a' });
    expect(moves).toEqual(['a']);
  });

  test.for(SEEDS)('when a member is elected just as its step begins (seed %i)', async (seed) => {
    const { world, elect, send, moves } = await formCluster(seed, 'abcde');
    elect('a');
    await world.run(2000);
    world.broker.onAppend.add(({ body }) => {
      if (JSON.parse(body).events?.some(({ step }) => step?.action?.host === 'c')) elect('c');
    });
    await send('defrag');
    expect(moves).toEqual(['c']);
  });
});
