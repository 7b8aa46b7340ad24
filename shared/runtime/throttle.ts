import { sleep } from './clock.ts';
import type { Runtime } from './runtime.ts';

/** Does some work when asked, but leaves a gap after each time. All who ask within the gap share the next. */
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

  /** Gives a promise if the work had to be put off, which resolves once it is done. */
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
