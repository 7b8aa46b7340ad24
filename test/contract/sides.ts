import { TIMING } from '../../shared/contracts/timing.ts';
import { type Clock, sleep, systemClock } from '../../shared/runtime/clock.ts';
import { Dice } from '../sim/fakes/dice.ts';
import { Process } from '../sim/fakes/process.ts';
import { Time } from '../sim/fakes/time.ts';
import type { Site } from '../support/site.ts';
import { test } from '../support/test.ts';

const TIMEOUT_MS = 45_000;
const POLL_MS = 50;
/** An election makes at most this many calls in a row time out. */
const USUAL_TIMEOUTS = 2;

/**
 * A client loses its connection when a call times out. If all tests on a starved machine reconnect at once, their next
 * calls time out too, so a test that keeps timing out backs off for a random time.
 */
const pauseMs = (timeouts: number, random: () => number) =>
  POLL_MS + Math.max(0, timeouts - USUAL_TIMEOUTS) * random() * 2 * TIMING.probeTimeoutMs;

function createPoller(clock: Clock, random: () => number) {
  return {
    clock,
    /** Polls on this clock until `probe` returns something truthy. A probe that throws is tried again. */
    async until<T>(what: string, probe: () => T | Promise<T>): Promise<T> {
      let cause: unknown;
      let timeouts = 0;
      for (const start = clock.now(); clock.now() - start < TIMEOUT_MS; ) {
        const askedAt = clock.now();
        try {
          const value = await probe();
          if (value) return value;
          cause = undefined;
        } catch (error) {
          cause = error;
        }
        timeouts = clock.now() - askedAt < TIMING.probeTimeoutMs ? 0 : timeouts + 1;
        await sleep(clock, pauseMs(timeouts, random), new AbortController().signal);
      }
      throw new Error(`timed out waiting until ${what}${cause ? `: ${cause}` : ''}`, { cause });
    },
  };
}

export type Poller = ReturnType<typeof createPoller>;
export const realPoller = createPoller(systemClock, Math.random);

function createSimulation(seed: number) {
  const time = new Time();
  const process = new Process('case', time);
  return { time, dice: new Dice(seed), process, pace: createPoller(process, () => 0) };
}
export type Simulation = ReturnType<typeof createSimulation>;

/** A fake picks its delays and leaders at random, so one run would show little. */
const SEEDS = [1, 2, 3, 4, 5];

/** Returns a `test` function that runs each case against the simulator's fake and against the real server. */
export function contract<Lab>(
  fake: (simulation: Simulation) => Lab,
  real: (site: Site) => Lab | Promise<Lab>,
) {
  return (name: string, run: (lab: Lab) => Promise<void>) => {
    test.concurrent(`${name} (fake)`, async () => {
      for (const world of SEEDS.map(createSimulation))
        await world.time.drive(run(fake(world)), 10 * TIMEOUT_MS);
    });
    test.concurrent(`${name} (real)`, async ({ site }) => run(await real(site)));
  };
}
