import { sleep } from './clock.ts';
import type { Runtime } from './runtime.ts';

/** Runs a task on request, but leaves a gap after each run. All requests within the gap share the next run. */
export class Throttle {
  readonly #runtime: Pick<Runtime, 'clock' | 'signal'>;
  readonly #gapMs: () => number;
  readonly #work: () => void;
  #doneAt = -Infinity;
  #next: Promise<void> | undefined;

  constructor(runtime: Pick<Runtime, 'clock' | 'signal'>, gapMs: () => number, work: () => void) {
    this.#runtime = runtime;
    this.#gapMs = gapMs;
    this.#work = work;
  }

  /** Runs the task now if it can. Otherwise it returns a promise that resolves after the next run. */
  request(): Promise<void> | undefined {
    if (this.#next) return this.#next;
    const { clock, signal } = this.#runtime;
    const waitMs = this.#doneAt + this.#gapMs() - clock.now();
    if (waitMs <= 0) this.#run();
    else this.#next = sleep(clock, waitMs, signal).then(() => this.#run());
    return this.#next;
  }

  #run(): void {
    this.#next = undefined;
    this.#doneAt = this.#runtime.clock.now();
    this.#work();
  }
}
