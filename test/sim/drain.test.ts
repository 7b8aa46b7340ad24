// In each scenario a drain could be reported as done too early. `judgeDrains` checks that it is not.

import { describe, expect, test } from 'vitest';
import { subjects } from '../../shared/contracts/subjects.ts';
import { plan } from '../../shared/domain/engine/plan.ts';
import { memberRef } from '../../shared/domain/model/state.ts';
import { SimHost } from './fakes/host.ts';
import { importSnapshot } from './maintenance.ts';
import { defineScenario, type ScenarioContext } from './scenarios.ts';
import { createJudgedWorld } from './simulate.ts';
import type { Substitutes } from './world.ts';

const drain = ({ world, operator }: ScenarioContext, host: string, body = {}) =>
  world.time.drive(operator.send(host, 'drain', body));

async function startRestore(context: ScenarioContext, hosts?: string[]) {
  const { world, operator, send, complete } = context;
  await complete('form', { hosts: ['a', 'b', 'c'], tls: 'off' });
  for (const host of world.hosts.values()) host.restoreMs = 3000;
  const { incarnation } = await world.time.drive(operator.view('x'));
  await send('restore', { confirm: incarnation, snapshot: importSnapshot(world, 'x'), hosts });
}

const SCENARIOS = {
  'a founder that waits for the other hosts to boot': defineScenario(['a'], async (context) => {
    const { world, send } = context;
    await send('form', { hosts: ['a', 'b', 'c'], awaitHosts: true, tls: 'off' });
    await world.run(1000);
    expect(await drain(context, 'a')).toBeDefined();
    await world.run(1000);
    for (const host of ['b', 'c']) addHost(context, host);
    await world.run(10_000);
  }),
  'a host that only a restore has a member on': defineScenario(['a', 'b', 'c', 'd'], async (context) => {
    await startRestore(context, ['a', 'b', 'd']);
    await drain(context, 'd');
    await context.world.run(10_000);
  }),
  'a host that is off, and boots with its old assignment': defineScenario(
    ['a', 'b', 'c'],
    async (context) => {
      const { world, complete } = context;
      await complete('form', { hosts: ['a', 'b', 'c'], tls: 'off' });
      world.powerOff('c');
      await world.run(8000);
      await drain(context, 'c');
      await world.run(3000);
      world.cutFromBus('c');
      world.boot('c');
      await world.run(3000);
      world.offBus.delete('c');
      await world.run(5000);
      expect(context.operator.awaited.size).toBe(0);
    },
  ),
};

function addHost({ world }: ScenarioContext, name: string) {
  world.hosts.set(name, new SimHost(name, world.newAddress(), world.network, world.watchers));
  world.boot(name);
}

test.for(Object.entries(SCENARIOS))('no etcd runs after the drain of %s', async ([, script]) => {
  const { violations, transcript, view } = await script();
  expect(violations, transcript.join('\n')).toEqual([]);
  expect(view).toMatchObject({ health: 'healthy', settled: true });
});

/** A planner that undoes a member's drain as soon as the drain has been reported as done. */
const forgetsTheDrain: Substitutes = {
  planner(assessment, newId) {
    const stopped = assessment.members.find(({ drain }) => drain?.halted);
    return stopped && assessment.cluster.open.length === 0 && assessment.input.now > 5000
      ? { kind: 'act', events: [{ type: 'membership.undrained', ...memberRef(stopped) }] }
      : plan(assessment, newId);
  },
};

test('the judge catches an etcd that starts on a drained host', async () => {
  const script = defineScenario(['a', 'b', 'c'], async (context) => {
    await context.complete('form', { hosts: ['a', 'b', 'c'], tls: 'off' });
    await drain(context, 'c');
    await context.world.run(10_000);
  });
  expect((await script()).violations).toEqual([]);
  expect((await script(forgetsTheDrain)).violations).toEqual([
    'no etcd runs on a drained host: c starts etcd of x',
  ]);
});

describe('a drain that one cluster refuses after another has recorded it', () => {
  /** Forms x and y on the same hosts. `drainWithRefusal` drains c, and returns x's view of the member there. */
  async function twoClusters() {
    const { world, operator } = createJudgedWorld(1, ['a', 'b', 'c'], ['x', 'y']);
    const send = async (target: string, verb: string, body = {}) => {
      const receipt = await world.time.drive(operator.send(target, verb, body));
      await world.run(10_000);
      return receipt;
    };
    for (const host of world.hosts.keys()) world.boot(host);
    await world.run(200);
    for (const cluster of ['x', 'y']) await send(cluster, 'form', { hosts: ['a', 'b', 'c'], tls: 'off' });

    async function drainWithRefusal(body: object) {
      // An entry from a later version of Quorate halts y just after x has recorded the drain.
      const halt = ({ body }) => {
        if (!body.includes('membership.drained') || !world.broker.onAppend.delete(halt)) return;
        const subject = subjects.decision('y');
        const last = JSON.parse(world.broker.lastOn(subject).body);
        world.broker.append(subject, JSON.stringify({ ...last, v: 2, number: last.number + 1 }));
      };
      world.broker.onAppend.add(halt);
      expect(await send('c', 'drain', body)).toBeUndefined();
      expect(world.violations, world.transcript().join('\n')).toEqual([]);
      return (await world.time.drive(operator.view('x'))).members.find(({ host }) => host === 'c');
    }
    return { send, drainWithRefusal };
  }

  test('is taken back', async () => {
    const { drainWithRefusal } = await twoClusters();
    expect(await drainWithRefusal({})).toMatchObject({ drained: false, health: 'up' });
  });

  test('leaves an earlier drain as it was', async () => {
    const { send, drainWithRefusal } = await twoClusters();
    await send('c', 'drain');
    expect(await drainWithRefusal({ allowDowntime: true })).toMatchObject({
      drained: true,
      stage: 'stopped',
    });
  });
});

test('a host that runs a cluster which the log has lost is not called drained, and an adoption keeps its drain', async () => {
  const { violations, transcript } = await defineScenario(['a', 'b', 'c'], async (context) => {
    const { world, nemesis, complete } = context;
    await complete('form', { hosts: ['a', 'b', 'c'], tls: 'off' });
    await drain(context, 'c');
    await world.run(3000);
    nemesis.damage.logLostAt = world.time.now;
    world.broker.crash();
    world.broker.loseTail(Infinity);
    world.broker.up = true;
    await world.run(5000);
    expect(await drain(context, 'a')).toBeUndefined();
    await complete('adopt', {});
    const hosts = await world.time.drive(world.quorate.hosts());
    expect(hosts.filter(({ drained }) => drained).map(({ name }) => name)).toEqual(['c']);
    expect(world.hosts.get('c').running.size).toBe(0);
  })();
  expect(violations, transcript.join('\n')).toEqual([]);
});
