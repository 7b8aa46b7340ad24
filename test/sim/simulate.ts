import { Nemesis } from './faults.ts';
import { judgeIdentity } from './judges/identity.ts';
import { judgeDecisions, judgeStages } from './judges/log.ts';
import { judgeOutcome } from './judges/outcome.ts';
import { judgePromises } from './judges/promises.ts';
import { judgeQuorum } from './judges/quorum.ts';
import { Operator } from './operator.ts';
import { type Substitutes, World } from './world.ts';

/** A world with every judge watching it, its control plane started and its hosts still off. */
export function stage(seed: number, hosts: string[], clusters: string[], substitutes?: Substitutes) {
  const world = new World(seed, hosts, substitutes);
  const operator = new Operator(world, clusters);
  const nemesis = new Nemesis(world);
  judgeQuorum(world);
  judgeDecisions(world);
  judgeStages(world, nemesis.damage);
  judgeIdentity(world, operator, nemesis.damage);
  judgePromises(world, operator, nemesis.damage);
  world.start('controller-1');
  world.start('projector');
  return { world, operator, nemesis };
}

/** One run: random commands under random faults, then calm. The seed alone decides all that happens. */
export async function simulate(seed: number, substitutes?: Substitutes) {
  const hosts = ['a', 'b', 'c', 'd', 'e', 'f'].slice(0, 4 + (seed % 3));
  const { world, operator, nemesis } = stage(seed, hosts, seed % 5 === 0 ? ['x', 'y'] : ['x'], substitutes);
  const { dice, time } = world;
  if (dice.chance(0.4)) world.start('controller-2');
  const boots = hosts.map((host) =>
    time.after(dice.chance(0.1) ? dice.between(0, 8000) : 0, () => world.boot(host)),
  );
  time.after(dice.between(0, 100), () => operator.clusters.map((cluster) => operator.form(cluster)));

  const stormMs = dice.between(8000, 25_000);
  const faultEveryMs = dice.pick([700, 1500, 4000]);
  for (let at = dice.between(0, faultEveryMs * 2); at < stormMs; at += dice.between(0, faultEveryMs * 2))
    time.after(at, () => nemesis.strike());
  for (let at = dice.between(200, 6000); at < stormMs; at += dice.between(0, 5000)) {
    time.after(at, () => operator.act());
    // Races live in the few milliseconds after a command, so some faults are aimed there.
    if (dice.chance(0.5)) time.after(at + dice.between(0, 150), () => time.now < stormMs && nemesis.strike());
  }
  await world.run(stormMs);

  world.note('fault', 'calm');
  for (const cancel of boots) cancel();
  nemesis.relent();
  for (const host of world.hosts.values()) if (!host.on) world.boot(host.name);
  for (const name of world.processes.keys()) world.start(name);
  const views = world.violations.length === 0 ? await judgeOutcome(world, operator) : [];
  const { violations, transcript } = world;
  return {
    seed,
    violations,
    transcript,
    virtualMs: time.now,
    stuck: views.some((view) => view && !view.settled),
  };
}

export type Run = Awaited<ReturnType<typeof simulate>>;

export const report = ({ seed, violations, transcript }: Run) =>
  [...transcript, '', ...violations, `To run it again: npm run sim -- --seed ${seed}`].join('\n');
