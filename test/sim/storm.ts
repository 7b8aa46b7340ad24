import type { Dice } from './fakes/dice.ts';
import type { FaultInjector } from './faults.ts';
import type { Operator } from './operator.ts';
import type { World } from './world.ts';

export interface JudgedWorld {
  world: World;
  operator: Operator;
  nemesis: FaultInjector;
}

interface StormSize {
  /** The shortest and the longest storm. */
  stormMs: number[];
  commandEveryMs: number;
  /** A storm picks one of these. */
  faultEveryMs: number[];
}

/** Runs random faults for a while, and calls `act` at random times meanwhile. */
export async function runStorm(
  { world, nemesis }: JudgedWorld,
  planDice: Dice,
  size: StormSize,
  act: () => unknown,
) {
  const { dice, time } = world;
  const stormMs = dice.between(size.stormMs[0], size.stormMs[1]);
  const calmAt = time.now + stormMs;
  const strike = () => time.now < calmAt && nemesis.strike();
  const faultEveryMs = dice.pick(size.faultEveryMs);
  for (
    let at = dice.between(0, Math.min(faultEveryMs, stormMs));
    at < stormMs;
    at += dice.between(0, faultEveryMs * 2)
  )
    time.after(at, strike);
  for (
    let at = dice.between(100, Math.min(size.commandEveryMs, stormMs));
    at < stormMs;
    at += dice.between(0, size.commandEveryMs * 2)
  )
    time.after(at, act);
  // Races happen in the few milliseconds after a log entry, so some faults are aimed there.
  const aim = dice.pick([0.02, 0.06, 0.12]);
  world.broker.onAppend.add(() => planDice.chance(aim) && time.after(planDice.between(0, 8), strike));
  await world.run(stormMs);
}

/** Ends the faults, and starts every host and service again. */
export function calm({ world, nemesis }: JudgedWorld) {
  world.note('fault', 'calm');
  nemesis.relent();
  for (const host of world.hosts.values()) if (!host.on) world.boot(host.name);
  for (const name of world.processes.keys()) world.start(name);
}
