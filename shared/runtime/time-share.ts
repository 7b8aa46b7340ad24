import { type Clock, sleep } from './clock.ts';

/** How long one key's turns may follow each other before it has to rest. */
const SLICE_MS = 10;

/**
 * Shares the one thread between keys. A key with work waiting rests for as long as it has just worked, so whatever it
 * asks for, it takes about half of the time at most, and keeps the others waiting for one slice.
 */
export class TimeShare {
  readonly #clock: Clock;
  readonly #waiting = new Map<string, (() => void)[]>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Resolves when it is this key's turn. The turn lasts until its caller next awaits something. */
  turn(key: string): Promise<void> {
    return new Promise((begin) => {
      const waiting = this.#waiting.get(key);
      if (waiting) waiting.push(begin);
      else void this.#giveTurns(key, [begin]);
    });
  }

  async #giveTurns(key: string, waiting: (() => void)[]): Promise<void> {
    this.#waiting.set(key, waiting);
    // The first caller has yet to await its turn.
    await Promise.resolve();
    for (let sliceAt = this.#clock.now(); waiting.length > 0; ) {
      const workedMs = this.#clock.now() - sliceAt;
      if (workedMs >= SLICE_MS) {
        await sleep(this.#clock, workedMs);
        sliceAt = this.#clock.now();
      }
      waiting.shift()?.();
      // This goes on once the caller has taken its turn.
      await Promise.resolve();
    }
    this.#waiting.delete(key);
  }
}
