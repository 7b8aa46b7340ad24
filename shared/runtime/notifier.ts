import { onAbort } from './abort.ts';
import type { Clock } from './clock.ts';

/** Wakes loops that wait for something to change. */
export class Notifier {
  readonly #clock: Clock;
  readonly #waiters = new Set<() => void>();
  #rings = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  notify(): void {
    this.#rings += 1;
    for (const wake of this.#waiters) wake();
  }

  /**
   * Call this before looking at the state, and what it returns afterwards. That resolves at the first ring
   * since, after `ms`, or when `signal` aborts, so a ring that comes while the loop works is not lost.
   */
  listen(): (ms: number, signal?: AbortSignal) => Promise<void> {
    const heard = this.#rings;
    return (ms, signal) =>
      new Promise((resolve) => {
        if (this.#rings !== heard || signal?.aborted) return resolve();
        const wake = () => {
          cancel();
          this.#waiters.delete(wake);
          forget();
          resolve();
        };
        const cancel = this.#clock.after(ms, wake);
        this.#waiters.add(wake);
        const forget = onAbort(signal, wake);
      });
  }

  /** Waits up to `ms` for `holds`, trying it at each ring. Says whether it came true. */
  async until(holds: () => boolean, ms: number, signal?: AbortSignal): Promise<boolean> {
    const deadline = this.#clock.now() + ms;
    while (!holds()) {
      const leftMs = deadline - this.#clock.now();
      if (leftMs <= 0 || signal?.aborted) return false;
      await this.listen()(leftMs, signal);
    }
    return true;
  }
}
