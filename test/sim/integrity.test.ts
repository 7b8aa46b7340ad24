// These tests corrupt data and delete files, with the real agents and controller over the modelled etcd.

import { expect, test } from 'vitest';
import { TIMING } from '../../shared/contracts/timing.ts';
import type { Group } from './fakes/raft.ts';
import { defineScenario, type ScenarioContext } from './scenarios.ts';

/** Runs a scenario on an established cluster, and returns the flaws that are left in its members' data. */
async function flawsAfter(
  hosts: string,
  script: (context: ScenarioContext, group) => Promise<unknown>,
  spares = '',
) {
  let group: Group;
  const { violations, transcript } = await defineScenario([...hosts, ...spares], async (context) => {
    await context.complete('form', { hosts: [...hosts] });
    await context.world.run(10_000);
    [group] = context.world.network.groups.values();
    await script(context, group);
  })();
  expect(violations, transcript.join('\n')).toEqual([]);
  return [...group.nodes].flatMap(({ copy }) => copy.flaw ?? []);
}

const runUntilHashCheck = ({ world }: ScenarioContext) => world.run(TIMING.hashChecks.leastMs + 2000);

test('data that goes wrong under a running leader is found by the regular comparison', async () => {
  const flaws = await flawsAfter('abc', async (context, { leader }) => {
    leader.copy.flaw = 'rot';
    await runUntilHashCheck(context);
  });
  expect(flaws).toEqual([]);
});

test('two of five that are wrong alike, the leader among them, do not pass their data on', async () => {
  const flaws = await flawsAfter('abcde', async (context, { leader, nodes }) => {
    for (const { copy } of [leader, [...nodes].find((node) => node !== leader)]) copy.flaw = 'rot';
    await runUntilHashCheck(context);
  });
  expect(flaws).toEqual([]);
});

test('a leader whose wrong data has not been found yet does not win a majority through a new member', async () => {
  const script = async (context: ScenarioContext, { leader, nodes }) => {
    leader.copy.flaw = 'rot';
    await context.complete('replace', { old: [...nodes].find((node) => node !== leader).host, new: 'd' });
    await runUntilHashCheck(context);
  };
  expect(await flawsAfter('abc', script, 'd')).toEqual([]);
});

test('a CORRUPT alarm is cleared, also when the agent that compared has restarted', async () => {
  const flaws = await flawsAfter('abc', async ({ world, send }, group) => {
    await send('pause');
    [...group.nodes][1].copy.flaw = 'rot';
    group.data.corruptAlarm = true;
    group.replicate();
    await world.run(5000);
    for (const host of 'abc') {
      world.processes.get(host).kill();
      world.start(host);
    }
    await send('resume');
  });
  expect(flaws).toEqual([]);
});

test('two members that differ are both kept until a person removes one', async () => {
  const flaws = await flawsAfter('ab', async (context, group) => {
    const [wrong] = group.nodes;
    wrong.copy.flaw = 'rot';
    await runUntilHashCheck(context);
    await context.world.run(30_000);
    expect(group.nodes.size).toBe(2);
    const { warnings } = await context.world.time.drive(context.operator.view('x'));
    expect(warnings.map(({ code }) => code)).toContain('data-disputed');
    await context.complete('replace', { old: wrong.host, new: wrong.host });
  });
  expect(flaws).toEqual([]);
});

test('five members whose files are all deleted survive the next power cut', async () => {
  await flawsAfter('abcde', async ({ world }, group) => {
    const etcds = () => [...world.hosts.values()].flatMap(({ running }) => [...running.values()]);
    for (const etcd of etcds()) etcd.filesDeleted = true;
    await world.run(
      120_000,
      () => !etcds().some(({ filesDeleted }) => filesDeleted) && group.voters.length === 5,
    );
    const before = group.data.revision;
    for (const host of 'abcde') world.powerOff(host);
    for (const host of 'abcde') world.boot(host);
    await world.run(10_000);
    expect(group.data.revision).toBeGreaterThan(before);
  });
});
