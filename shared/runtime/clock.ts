import { onAbort } from './abort.ts';

/** The loops read time only through this interface. The simulator has its own implementation. */
export interface Clock {
  /** Returns milliseconds on a monotonic clock. Only the difference between two readings has a meaning. */
  now(): number;
  /** Returns the wall-clock time, for timestamps that people read. */
  wall(): Date;
  /** Calls `fire` after `ms`, unless the returned function is called first. */
  after(ms: number, fire: () => void): () => void;
}

/** Node fires a timer at once if its delay is longer than this. */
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

/** Settles as `work` does, with its result as `value`, or resolves to undefined after `ms`. The work goes on then. */
export function within<T>(clock: Clock, ms: number, work: Promise<T>): Promise<{ value: T } | undefined> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(ms, () => resolve(undefined));
    work.then((value) => resolve({ value }), reject).finally(cancel);
  });
}
