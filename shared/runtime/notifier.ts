import { onAbort } from './abort.ts';
import type { Clock } from './clock.ts';

/** Wakes loops that wait for something to change. */
export class Notifier {
  readonly #clock: Clock;
  readonly #waiters = new Set<() => void>();
  #notifications = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  notify(): void {
    this.#notifications += 1;
    for (const wake of this.#waiters) wake();
  }

  /**
   * A loop calls this before it reads its state, and awaits the returned function afterwards. That resolves on the
   * first notification since `listen`, after `ms`, or when `signal` aborts. A notification that arrives while the loop
   * is working is therefore not lost.
   */
  listen(): (ms: number, signal?: AbortSignal) => Promise<void> {
    const countBefore = this.#notifications;
    return (ms, signal) =>
      new Promise((resolve) => {
        if (this.#notifications !== countBefore || signal?.aborted) return resolve();
        const wake = () => {
          cancel();
          this.#waiters.delete(wake);
          stopListening();
          resolve();
        };
        const cancel = this.#clock.after(ms, wake);
        this.#waiters.add(wake);
        const stopListening = onAbort(signal, wake);
      });
  }

  /** Waits up to `ms` for `condition`, testing it on each notification, and returns whether it became true. */
  async until(condition: () => boolean, ms: number, signal?: AbortSignal): Promise<boolean> {
    const deadline = this.#clock.now() + ms;
    while (!condition()) {
      const leftMs = deadline - this.#clock.now();
      if (leftMs <= 0 || signal?.aborted) return false;
      await this.listen()(leftMs, signal);
    }
    return true;
  }
}
