// Each test reproduces a bug that a random run found, in a scenario that does not depend on a seed.

import { expect, test } from 'vitest';
import { subjects } from '../../shared/contracts/subjects.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { NEW, OLD, REJECTED_FLAG } from './fakes/programs.ts';
import type { FaultInjector } from './faults.ts';
import { importSnapshot } from './maintenance.ts';
import { defineScenario } from './scenarios.ts';
import { World } from './world.ts';

const regressionTest = (name: string, ...scenario: Parameters<typeof defineScenario>) =>
  test(name, async () => {
    const { violations, transcript } = await defineScenario(...scenario)();
    expect(violations, transcript.join('\n')).toEqual([]);
  });

/** Runs a second controller for `ms`, which receives no reports from one host. */
async function runSecondController(world: World, host: string, ms: number) {
  const others = new Set(world.broker.subscriptions);
  world.start('controller-2');
  for (const subscription of world.broker.subscriptions) {
    const { matches } = subscription;
    if (!others.has(subscription))
      subscription.matches = (subject) => matches(subject) && subject !== subjects.report(host);
  }
  await world.run(ms);
  world.processes.get('controller-2').kill();
}

async function loseLog(world: World, { damage }: FaultInjector, entries = Infinity) {
  damage.logLostAt = world.time.now;
  world.broker.crash();
  world.broker.loseTail(entries);
  world.broker.up = true;
  await world.run(3000);
}

function move(world: World, host: string) {
  world.powerOff(host);
  world.hosts.get(host).address = world.newAddress();
  world.boot(host);
}

regressionTest(
  'two controllers that differ on a step do not flood the log',
  ['a', 'b', 'c'],
  async ({ world, send, complete }) => {
    await complete('form', { hosts: ['a', 'b'] });
    await send('add', { hosts: ['c'] });
    await runSecondController(world, 'c', 3000);
  },
);

regressionTest('nor do two that differ on a verdict', ['a'], async ({ world, complete }) => {
  await complete('form', { hosts: ['a'] });
  await runSecondController(world, 'a', 10_000);
});

regressionTest(
  'a founder that has never answered is not counted on',
  ['a', 'b', 'c'],
  async ({ world, send }) => {
    world.powerOff('c');
    await send('form', { hosts: ['a', 'b', 'c'] });
    // Its peers' first probes have failed, and their second ones have not yet.
    await world.run(1200);
    await send('remove', { hosts: ['a'] });
    await world.run(100);
    world.boot('c');
  },
);

regressionTest(
  'the one member that stays is not rebuilt',
  ['a', 'b', 'c'],
  async ({ world, send, complete }) => {
    await complete('form', { hosts: ['a', 'b', 'c'] });
    await send('pause');
    await send('remove', { hosts: ['a', 'b'] });
    // With no quorum, the dry run stops before it reaches the rebuild.
    for (const host of ['a', 'b']) world.powerOff(host);
    await world.run(3000);
    await send('replace', { old: 'c', new: 'c' });
    for (const host of ['a', 'b']) world.boot(host);
    await world.run(8000);
  },
);

regressionTest('a replacement can be turned around', ['a', 'b', 'c'], async ({ send, complete }) => {
  await complete('form', { hosts: ['a', 'b'] });
  await send('replace', { old: 'b', new: 'c' });
  await send('replace', { old: 'c', new: 'b' });
});

regressionTest(
  'an event that is sent again differs from the one that was lost',
  ['a'],
  async ({ world, nemesis, complete }) => {
    await complete('form', { hosts: ['a'] });
    const isVoter = ({ subject }) => subject.endsWith('.voter');
    const lost = world.broker.entries.find(isVoter);
    await loseLog(world, nemesis, world.broker.entries.length - lost.seq + 1);
    expect(world.broker.entries.find(isVoter).body).not.toBe(lost.body);
  },
);

regressionTest(
  'a certificate that arrived late is renewed in time',
  ['a'],
  async ({ world, operator, send }) => {
    operator.security = { certTtlMs: 6000 };
    const agent = world.processes.get('a');
    world.watchers.push({ signing: () => Object.assign(agent, { paused: agent.resumedAt < 0 }) });
    await send('form', { hosts: ['a'], ...operator.security });
    await world.run(3000);
    agent.resume();
    await world.run(10_000);
  },
);

regressionTest(
  'voters that have all moved say so after an unconfirmed removal',
  ['a', 'b', 'c'],
  async ({ world, send, complete }) => {
    await complete('form', { hosts: ['a', 'b', 'c'] });
    await world.run(6000);
    world.watchers.push({ calling: () => world.processes.get('controller-1').kill() });
    await send('remove', { hosts: ['c'] });
    await world.run(1000);
    for (const host of ['a', 'b']) move(world, host);
    await world.run(1000);
    world.start('controller-1');
  },
);

regressionTest(
  'a duplicate cluster that was away during an adoption is noticed',
  ['a', 'b'],
  async ({ world, nemesis, complete }) => {
    await complete('form', { hosts: ['b'] });
    world.powerOff('b');
    await loseLog(world, nemesis);
    await complete('form', { hosts: ['a'] });
    await loseLog(world, nemesis);
    await complete('adopt', {});
    world.boot('b');
  },
);

regressionTest(
  'a cluster that only a joiner remembers can be adopted',
  ['a', 'b'],
  async ({ world, nemesis, send }) => {
    world.powerOff('a');
    await send('form', { hosts: ['a'] });
    await send('add', { hosts: ['b'] });
    await world.run(1000);
    await loseLog(world, nemesis);
    world.boot('a');
  },
);

regressionTest(
  'a learner whose promotion is under way is not stopped as a learner',
  ['a', 'b'],
  async ({ world, operator, send, complete }) => {
    await complete('form', { hosts: ['a'] });
    const executor = world.processes.get('a');
    await send('add', { hosts: ['b'] });
    await world.run(10_000, () => world.broker.entries.at(-1).body.includes('"promote"'));
    // The executor misses the withdrawal, and the learner's agent is slow to act on the drain.
    executor.paused = true;
    await world.run(10);
    world.cutFromBus('a');
    const learner = world.processes.get('b');
    learner.paused = true;
    await world.time.drive(operator.send('b', 'drain'));
    executor.resume();
    await world.run(100);
    learner.resume();
    await world.run(100);
    world.offBus.delete('a');
  },
);

regressionTest(
  'the one member that stays is not rebuilt while it is down either',
  ['a', 'b'],
  async ({ world, send, complete }) => {
    await complete('form', { hosts: ['a', 'b'] });
    await send('pause');
    await send('remove', { hosts: ['a'] });
    world.network.setCut([['a', 'b']], true);
    await world.run(3000);
    await send('replace', { old: 'b', new: 'b' });
    world.network.setCut([['a', 'b']], false);
    await world.run(8000);
  },
);

regressionTest(
  'a joiner that retired on a lost decision can be rebuilt',
  ['a', 'b'],
  async ({ world, nemesis, send, complete }) => {
    await complete('form', { hosts: ['a'] });
    world.cutFromBus('a');
    await send('add', { hosts: ['b'] });
    await world.run(100);
    const kept = world.broker.entries.length;
    await send('remove', { hosts: ['b'] });
    await world.run(100);
    await loseLog(world, nemesis, world.broker.entries.length - kept);
    world.offBus.delete('a');
  },
);

regressionTest(
  'a restore does not wait for a host that has moved',
  ['a', 'b'],
  async ({ world, nemesis, operator, send, complete }) => {
    await complete('form', { hosts: ['a'], tls: 'off' });
    const { incarnation } = await world.time.drive(operator.view('x'));
    await send('restore', { snapshot: importSnapshot(world, 'x'), confirm: incarnation, hosts: ['b'] });
    nemesis.damage.hosts.add('b');
    move(world, 'b');
  },
);

regressionTest(
  'an upgrade goes on when the log has lost a start',
  ['a'],
  async ({ world, nemesis, send, complete }) => {
    world.hosts.get('a').programs.installed.push(NEW);
    await complete('form', { hosts: ['a'], tls: 'off', etcdVersion: OLD });
    await world.run(2000);
    await send('upgrade', { to: NEW, allowDowntime: true });
    await world.run(2500);
    const { entries } = world.broker;
    const started = entries.findLast(({ subject }) => subject.endsWith('.started'));
    expect(started.body).toContain(NEW);
    await loseLog(world, nemesis, entries.length - started.seq + 1);
  },
);

for (const away of [[], ['b', 'c']]) {
  regressionTest(
    `a release that the log has lost ends well, with ${away.length} hosts that never heard of it`,
    ['a', 'b', 'c'],
    async ({ world, nemesis, send, complete }) => {
      await complete('form', { hosts: ['a', 'b', 'c'], tls: 'off' });
      const kept = world.broker.entries.length;
      for (const host of away) world.cutFromBus(host);
      await send('release', { exportSeq: kept });
      await world.run(100);
      await loseLog(world, nemesis, world.broker.entries.length - kept);
      world.offBus.clear();
    },
  );
}

test('a cluster that is formed before an adoption is not given the ports of a forgotten member', async () => {
  const { violations, transcript } = await defineScenario(
    ['a', 'b'],
    async ({ world, nemesis, operator, complete }) => {
      const formY = () => world.time.drive(operator.send('y', 'form', { hosts: ['a', 'b'], tls: 'off' }));
      operator.clusters.push('y');
      await complete('form', { hosts: ['a'], tls: 'off' });
      await loseLog(world, nemesis);
      await formY();
      await world.run(10_000);
    },
  )();
  expect(violations, transcript.join('\n')).toEqual([]);
  expect(transcript.join('\n')).not.toContain('port-busy');
  expect(transcript.join('\n')).toContain('done: form y');
});

regressionTest(
  'a member that is told to leave during its rollout step is still put back',
  ['a', 'b'],
  async ({ world, send, complete }) => {
    await complete('form', { hosts: ['a', 'b'], tls: 'off' });
    let stopping: string | undefined;
    world.watchers.push({
      stopping: ({ name }) => {
        stopping ??= name;
      },
    });
    await send('restart', { set: { [REJECTED_FLAG]: 1 }, allowDowntime: true });
    await world.run(1000, () => stopping !== undefined);
    expect(await send('remove', { hosts: [stopping] })).toMatchObject({ changed: true });
  },
);

test('clusters that are formed together get their ports in one round', async () => {
  const world = new World(1, ['a']);
  for (const name of ['controller-1', 'projector']) world.start(name);
  world.boot('a');
  await world.run(1000);
  const placed: number[] = [];
  world.broker.onAppend.add(({ body }) => {
    for (const event of JSON.parse(body).events ?? [])
      if (event.type === 'membership.placed') placed.push(event.placement.clientPort);
  });
  const forms = ['x', 'y', 'z'].map((name) => world.quorate.send(name, 'form', { hosts: ['a'], tls: 'off' }));
  await world.time.drive(Promise.all(forms));
  await world.run(5000);
  expect(placed).toEqual([2379, 2381, 2383]);
});

regressionTest(
  'an agent that is stopped or starved does not call its member cut off',
  ['a', 'b', 'c'],
  async ({ world, complete }) => {
    await complete('form', { hosts: ['a', 'b', 'c'] });
    await world.run(6000);
    const verdicts: string[] = [];
    world.broker.onAppend.add(({ body }) => {
      for (const event of JSON.parse(body).events ?? [])
        if (event.type === 'cluster.health-changed') verdicts.push(event.summary);
    });
    const agent = world.processes.get('a');
    // The agent's timers fall due in a different order each time.
    for (let pausedMs = 3000; pausedMs < 9000; pausedMs += 370) {
      agent.paused = true;
      await world.run(pausedMs);
      agent.resume();
      await world.run(3000);
    }
    // A starved agent is never stopped for long, but each of its timers is late.
    for (let round = 0; round < 10; round++) {
      agent.paused = true;
      await world.run(2700);
      agent.resume();
      await world.run(20);
    }
    await world.run(TIMING.silenceMs);
    expect(verdicts).toEqual([]);
    expect(await world.time.drive(world.quorate.hosts())).toMatchObject([{ online: true }, {}, {}]);
  },
);

regressionTest(
  'a founder keeps its scheme until its first start is over, although TLS is turned on meanwhile',
  ['a'],
  async ({ world, send }) => {
    world.hosts.get('a').bootMs = 2000;
    await send('form', { hosts: ['a'], tls: 'off' });
    world.processes.get('a').kill();
    await world.run(100);
    expect(await send('restart', { tls: 'on', allowDowntime: true })).toMatchObject({ changed: true });
    world.start('a');
    await world.run(5000);
  },
);

regressionTest(
  'a member that loses its data is rebuilt, although a downgrade with downtime waits for it',
  ['a', 'b', 'c'],
  async ({ world, send, complete }) => {
    await complete('form', { hosts: ['a', 'b', 'c'] });
    await send('downgrade', { to: OLD, allowDowntime: true });
    await world.run(10_000, () => world.broker.entries.at(-1).body.includes('step.opened'));
    const [{ step }] = JSON.parse(world.broker.entries.at(-1).body).events;
    const other = step.action.host === 'b' ? 'c' : 'b';
    world.powerOff(other);
    world.hosts.get(other).volume.clear();
    world.boot(other);
  },
  (world) => {
    for (const { programs } of world.hosts.values()) programs.installed = [NEW, OLD];
  },
);

regressionTest(
  'an adoption does not finish a restore while the old members are away',
  ['a', 'b'],
  async ({ world, operator, nemesis, send, complete }) => {
    await complete('form', { hosts: ['a'], tls: 'off' });
    await complete('snapshot-save', {});
    const { incarnation } = await world.time.drive(operator.view('x'));
    const entries = world.broker.entries.length;
    world.powerOff('a');
    world.hosts.get('b').restoreMs = 2000;
    await send('restore', { confirm: incarnation, snapshot: world.storage.of('x')[0].id, hosts: ['b'] });
    await world.run(500);
    await loseLog(world, nemesis, world.broker.entries.length - entries);
    await world.run(TIMING.silenceMs);
    await send('adopt');
    expect(world.transcript().join('\n')).toContain('adopt x {}: restore-unfinished');
    world.boot('a');
  },
);
