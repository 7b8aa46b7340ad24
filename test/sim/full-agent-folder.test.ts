import { expect, test } from 'vitest';
import { defineScenario, type ScenarioContext } from './scenarios.ts';

const HOSTS = ['a', 'b', 'c'];
const FULL = 'no space left on device';

/** Runs a scenario in which the agent of `a` can store nothing. There is room again when it ends. */
async function withFullFolder(script: (context: ScenarioContext) => Promise<unknown>) {
  let full = false;
  const { violations } = await defineScenario(HOSTS, async (context) => {
    const { world, complete } = context;
    await complete('form', { hosts: HOSTS, tls: 'off' });
    // The simulator treats any logged exception as a bug, so the expected one must be filtered out.
    const violate = world.violate.bind(world);
    world.violate = (rule, what) => (what.includes(FULL) ? undefined : violate(rule, what));
    full = true;
    // Pausing and resuming each give every member a new assignment.
    await complete('pause', {});
    await complete('resume', {});
    await script(context);
    full = false;
  })({
    machine: (real) => ({
      ...real,
      saveRecord: (record) =>
        full && real.host === 'a' ? Promise.reject(new Error(FULL)) : real.saveRecord(record),
    }),
  });
  expect(violations).toEqual([]);
}

test('an agent that cannot store a newer assignment still starts its member after a power cut', () =>
  withFullFolder(async ({ world, operator, send }) => {
    world.powerOff('a');
    await send('restart');
    // The volume comes late, so the newer assignment is there before etcd can start.
    world.hosts.get('a').mounted = false;
    world.boot('a');
    await world.run(10_000);
    world.hosts.get('a').mounted = true;
    await world.run(20_000);
    const { members } = await world.time.drive(operator.view('x'));
    expect(members.map(({ health }) => health)).toEqual(['up', 'up', 'up']);
  }));

test('an agent that cannot store the end of its member still stops it', () =>
  withFullFolder(async ({ world, operator, send }) => {
    const stopped: string[] = [];
    world.watchers.push({ stopping: ({ name }) => stopped.push(name) });
    const { incarnation } = await world.time.drive(operator.view('x'));
    await send('destroy', { confirm: incarnation });
    await world.run(20_000);
    expect(stopped.sort()).toEqual(HOSTS);
  }));
