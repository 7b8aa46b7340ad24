// Each operation on a running cluster has a short scenario here. `maintenance-mutants.ts` has the parts that make each
// one fail.

import { NEW } from './fakes/programs.ts';
import { defineScenario, type ScenarioContext } from './scenarios.ts';

const THREE = ['a', 'b', 'c'];
const FIVE = [...THREE, 'd', 'e'];

/** Returns a scenario that begins with a cluster on `members`, which has taken some writes. */
const scenarioOnCluster = (
  members: string[],
  script: (context: ScenarioContext) => Promise<unknown>,
  spare: string[] = [],
) =>
  defineScenario([...members, ...spare], async (context) => {
    await context.complete('form', { hosts: members, tls: 'off' });
    await context.world.run(1000);
    await script(context);
  });

const confirmation = async ({ world, operator }: ScenarioContext) => ({
  confirm: (await world.time.drive(operator.view('x'))).incarnation,
});

export const slowRestart = scenarioOnCluster(FIVE, async ({ world, complete }) => {
  for (const host of world.hosts.values()) host.bootMs = 500;
  await complete('restart', {});
});

/** The leader has led for so long that its agent must know that it leads. */
export const defrag = scenarioOnCluster(THREE, async ({ world, complete }) => {
  await world.run(4000);
  await complete('defrag', {});
});

export const restartAfterAptUpgrade = scenarioOnCluster(THREE, async ({ world, complete }) => {
  for (const { programs } of world.hosts.values()) programs.installed = [NEW];
  await complete('restart', {});
});

export const upgrade = scenarioOnCluster(['a'], async ({ world, complete }) => {
  world.hosts.get('a').programs.installed.push(NEW);
  await world.run(2000);
  await complete('upgrade', { to: NEW, allowDowntime: true });
});

export const snapshots = scenarioOnCluster(['a'], async ({ world, complete }) => {
  await complete('snapshot-save', {});
  await complete('snapshot-schedule', { everyMs: 1000, keep: 1, keepDaily: 0 });
  await world.run(5000);
  await complete('snapshot-save', {});
});

export const restoreElsewhere = scenarioOnCluster(
  ['a'],
  async (context) => {
    const { world, complete } = context;
    await complete('snapshot-save', {});
    await world.run(1000);
    const [{ id }] = world.storage.of('x');
    await complete('restore', { ...(await confirmation(context)), snapshot: id, hosts: ['b'] });
  },
  ['b'],
);

/** Of the two survivors, one had been cut off, and lacks acknowledged writes. */
export const unevenSurvivors = scenarioOnCluster(FIVE, async (context) => {
  const { world, complete } = context;
  const pairs = FIVE.slice(1).map((host) => ['a', host]);
  world.network.setCut(pairs, true);
  await world.run(4000);
  for (const host of FIVE.slice(2)) world.powerOff(host);
  world.network.setCut(pairs, false);
  await world.run(8000);
  await complete('recover', await confirmation(context));
  for (const host of FIVE.slice(2)) world.boot(host);
});

export const majorityReturns = scenarioOnCluster(THREE, async (context) => {
  const { world, operator, send } = context;
  for (const host of ['b', 'c']) world.powerOff(host);
  await world.run(8000);
  world.hosts.get('a').restoreMs = 4000;
  await send('recover', await confirmation(context));
  for (const host of ['b', 'c']) world.boot(host);
  await world.run(30_000, () => operator.awaited.size === 0);
});

export const release = scenarioOnCluster(['a'], async ({ send, complete }) => {
  const { seq } = await send('export');
  await complete('release', { exportSeq: seq });
});
