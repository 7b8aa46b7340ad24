import { type Clock, sleep } from './clock.ts';

/** A key's turns may follow each other for this long before the key has to pause. */
const SLICE_MS = 10;

/**
 * Shares the event loop between keys. A key that has more work pauses for as long as it has just worked. It therefore
 * takes about half of the time at most, and keeps the other keys waiting for one slice at most.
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
      // The loop continues once the caller has taken its turn.
      await Promise.resolve();
    }
    this.#waiting.delete(key);
  }
}
