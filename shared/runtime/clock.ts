import { onAbort } from './abort.ts';

/** Time, as the loops see it. A simulator supplies its own. */
export interface Clock {
  /** Milliseconds on a clock that never steps. Only differences mean anything. */
  now(): number;
  /** The wall clock, for timestamps that people read. */
  wall(): Date;
  /** Calls `fire` after `ms`, unless the returned function is called first. */
  after(ms: number, fire: () => void): () => void;
}

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  wall: () => new Date(),
  after(ms, fire) {
    let timer: NodeJS.Timeout;
    const wait = (leftMs: number) => {
      timer =
        leftMs > LONGEST_TIMER_MS
          ? setTimeout(wait, LONGEST_TIMER_MS, leftMs - LONGEST_TIMER_MS)
          : setTimeout(fire, leftMs);
    };
    wait(ms);
    return () => clearTimeout(timer);
  },
};

/** Resolves after `ms`, or as soon as `signal` aborts. */
export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const finish = () => {
      cancel();
      forget();
      resolve();
    };
    const cancel = clock.after(ms, finish);
    const forget = onAbort(signal, finish);
  });
}
