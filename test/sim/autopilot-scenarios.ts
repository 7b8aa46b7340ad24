// In each scenario the autopilot has a chance to do harm. `autopilot-mutants.ts` has the parts that take it.

import { arrange, REPLACE_AFTER_MS } from './autopilot-storm.ts';
import { onLog } from './judges/truth.ts';
import { defineScenario, type ScenarioContext } from './scenarios.ts';
import type { World } from './world.ts';

/** This is time enough for the wait, and for the replacement that follows it. */
export const LONG_ENOUGH_MS = 2.5 * REPLACE_AFTER_MS;

/** Calls `react` at each automatic act of one kind. */
export const onAct = (world: World, kind: string, react: (act) => void) =>
  onLog(world, ({ events = [] }) => {
    for (const event of events) if (event.type === 'autopilot.acted' && event.act === kind) react(event);
  });

/** Forms x on `members`, with the shortest wait. Hosts get the zones in turn, and `script` gets the acts so far. */
export const withSpares = (
  members: string,
  spares: string,
  script: (context: ScenarioContext, acts: string[]) => Promise<unknown>,
  zones: string[] = [],
) =>
  defineScenario(
    [...members, ...spares],
    async (context) => {
      const acts: string[] = [];
      onLog(context.world, ({ events = [] }) => {
        for (const { type, act, host, to } of events)
          if (type === 'autopilot.acted') acts.push([act, host, to].filter(Boolean).join(' '));
      });
      const policy = { replaceAfterMs: REPLACE_AFTER_MS };
      await context.complete('form', { hosts: [...members], tls: 'off', policy });
      await script(context, acts);
    },
    (world) => arrange(world, zones, [...spares]),
  );

export const outageWhilePaused = withSpares('abc', 'd', async ({ world, send }) => {
  await send('pause');
  world.powerOff('c');
  await world.run(LONG_ENOUGH_MS);
  world.boot('c');
  await world.run(3000);
  await send('resume');
});

export const outageWhileDrained = withSpares('abc', 'd', async ({ world, operator }) => {
  await world.time.drive(operator.send('c', 'drain', {}));
  await world.run(10_000, () => operator.awaited.size === 0);
  world.powerOff('c');
  await world.run(LONG_ENOUGH_MS);
  world.boot('c');
  await world.time.drive(operator.send('c', 'undrain', {}));
});

/** The idle host is no spare. */
export const outageWithoutConsent = defineScenario(['a', 'b', 'c', 'd'], async ({ world, complete }) => {
  const policy = { replaceAfterMs: REPLACE_AFTER_MS };
  await complete('form', { hosts: ['a', 'b', 'c'], tls: 'off', policy });
  world.powerOff('c');
  await world.run(LONG_ENOUGH_MS);
  world.boot('c');
});

/** The host is gone for longer than the wait in all, but never at a stretch. */
export const flappingHost = withSpares('abc', 'd', async ({ world }) => {
  for (let turn = 0; turn < 3; turn++) {
    world.powerOff('c');
    await world.run(0.75 * REPLACE_AFTER_MS);
    world.boot('c');
    await world.run(6000);
  }
});

/** Has c fail, and return after its removal is in the log. The agents that could execute that are left off the bus. */
export async function delayRemoval({ world }: ScenarioContext, acts: string[]) {
  onAct(world, 'replace', () => {
    for (const host of ['a', 'b']) world.cutFromBus(host);
    world.boot('c');
  });
  world.powerOff('c');
  await world.run(LONG_ENOUGH_MS, () => acts.includes('replace c d'));
  await world.run(6000);
}

export const returnAtLastMoment = withSpares('abc', 'd', async (context, acts) => {
  await delayRemoval(context, acts);
  context.world.offBus.clear();
  await context.world.run(10_000);
});

/** Whichever member leads gets a slow disk. */
export const slowDiskFollowsLeader = withSpares('abc', '', async ({ world }) => {
  const [group] = world.network.groups.values();
  for (let turn = 0; turn < 10; turn++) {
    for (const host of world.hosts.values()) host.hasSlowDisk = host.name === group.leader?.host;
    await world.run(5000);
  }
  for (const host of world.hosts.values()) host.hasSlowDisk = false;
});
