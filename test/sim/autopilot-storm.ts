import { FOLLOWING_WEIGHTS, OPENING_WEIGHTS } from './autopilot-faults.ts';
import { watchActs, watchCoverage } from './coverage.ts';
import { Dice } from './fakes/dice.ts';
import { judgeOutcome } from './judges/outcome.ts';
import { onLog } from './judges/truth.ts';
import { createJudgedWorld, describeRun } from './simulate.ts';
import { calm } from './storm.ts';
import type { Substitutes, World } from './world.ts';
// A seeded run in which hosts are in zones, some are spares, and faults last long enough for the autopilot to act. It has
// seeds of its own, apart from those of `simulate.ts`.

/** The shortest wait that a policy may have. */
export const REPLACE_AFTER_MS = 10_000;
export const ZONES = ['east', 'north', 'west'];

/** Gives hosts their zones in turn, and marks some as spares. */
export function arrange(world: World, zones: string[], spares: string[]) {
  for (const [index, host] of [...world.hosts.values()].entries())
    Object.assign(host, {
      zone: zones[index % zones.length],
      spareFor: spares.includes(host.name) ? ['*'] : undefined,
    });
}

export async function simulateAutopilot(seed: number, substitutes?: Substitutes) {
  const planDice = new Dice(~seed);
  const size = planDice.chance(0.12) ? 5 : 3;
  const hosts = [...'abcdefgh'].slice(0, size + planDice.pick([1, 1, 2, 2, 3]));
  const clusters = planDice.chance(0.12) ? ['x', 'y'] : ['x'];
  const judged = createJudgedWorld(seed, hosts, clusters, substitutes);
  const { world, operator, nemesis } = judged;
  const { dice, time } = world;
  const feats = watchCoverage(operator, () => nemesis.strikes);
  watchActs(world, feats, () => nemesis.strikes);
  operator.attentive = false;
  operator.security = { tls: planDice.chance(0.2) ? 'on' : 'off' };
  arrange(
    world,
    ZONES.slice(0, planDice.pick([0, 2, 3, 3, 3])),
    hosts.slice(size + Number(planDice.chance(0.1))),
  );
  if (planDice.chance(0.2)) world.start('controller-2');
  for (const host of hosts) world.boot(host);
  await world.run(200);
  const policy = { replaceAfterMs: REPLACE_AFTER_MS };
  for (const cluster of clusters) void operator.send(cluster, 'form', { size, policy, ...operator.security });
  await world.run(1500);

  const stormMs = dice.between(13_000, planDice.chance(0.2) ? 50_000 : 18_000);
  const calmAt = time.now + stormMs;
  const strikeWithin = (ms: number, weights: object) =>
    time.after(dice.between(0, ms), () =>
      nemesis.strike(dice.weighted(weights), dice.chance(0.8) ? stormMs : dice.between(9000, 16_000)),
    );
  strikeWithin(300, OPENING_WEIGHTS);
  for (let count = dice.pick([0, 1, 1, 2, 3]); count > 0; count--) strikeWithin(10_000, FOLLOWING_WEIGHTS);
  // Each ordinary fault or command may begin the wait anew, so there are few, and some are aimed at the acts.
  for (let count = dice.pick([0, 0, 1, 3]); count > 0; count--)
    time.after(dice.between(0, stormMs), () => nemesis.strike());
  for (let count = dice.pick([0, 0, 0, 1, 2]); count > 0; count--)
    time.after(dice.between(0, stormMs), () => operator.act());
  onLog(world, ({ events = [] }) => {
    if (!events.some(({ type }) => type === 'autopilot.acted') || planDice.chance(0.6)) return;
    const disturb = planDice.chance(0.75) ? () => nemesis.strike() : () => operator.act();
    time.after(planDice.between(0, planDice.pick([8, 100])), () => time.now < calmAt && disturb());
  });
  await world.run(stormMs);

  calm(judged);
  const views = world.violations.length === 0 ? await judgeOutcome(world, operator) : [];
  return describeRun(seed, judged, feats, views);
}
