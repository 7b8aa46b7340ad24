import type { Reason } from '../contracts/errors.ts';
import { childController } from './abort.ts';
import { within } from './clock.ts';
import type { Runtime } from './runtime.ts';

export interface JobContext {
  signal: AbortSignal;
  report(progress: Reason): void;
}

interface Job<T> {
  outcome: Promise<T>;
  ending: AbortController;
  progress?: Reason;
  cancelExpiry?: () => void;
}

export type Polled<T> = { done: true; result: T } | { done: false; progress: Reason | undefined };

/** Runs work that outlasts a request. Its caller repeats the request, and work that nobody asks about is aborted. */
export class Jobs<T> {
  readonly #runtime: Pick<Runtime, 'clock' | 'signal'>;
  readonly #limits: { holdMs: number; expiryMs: number };
  readonly #jobs = new Map<string, Job<T>>();

  constructor(runtime: Pick<Runtime, 'clock' | 'signal'>, limits: { holdMs: number; expiryMs: number }) {
    this.#runtime = runtime;
    this.#limits = limits;
  }

  /** Starts the job with this key unless it is known, and waits a moment for it. It throws the job's error. */
  async poll(key: string, work: (context: JobContext) => Promise<T>): Promise<Polled<T>> {
    const { clock } = this.#runtime;
    const job = this.#jobs.get(key) ?? this.#start(key, work);
    job.cancelExpiry?.();
    job.cancelExpiry = clock.after(this.#limits.expiryMs, () => this.forget(key));
    const outcome = await within(clock, this.#limits.holdMs, job.outcome);
    return outcome ? { done: true, result: outcome.value } : { done: false, progress: job.progress };
  }

  /** Works like {@link poll}, but forgets a job once its outcome is delivered, so that the same request starts anew. */
  async pollOnce(key: string, work: (context: JobContext) => Promise<T>): Promise<Polled<T>> {
    const polled = await this.poll(key, work).catch((error) => {
      this.forget(key);
      throw error;
    });
    if (polled.done) this.forget(key);
    return polled;
  }

  #start(key: string, work: (context: JobContext) => Promise<T>): Job<T> {
    const ending = childController(this.#runtime.signal);
    const report = (progress: Reason) => {
      job.progress = progress;
    };
    const job: Job<T> = {
      ending,
      outcome: Promise.resolve().then(() => work({ signal: ending.signal, report })),
    };
    this.#jobs.set(key, job);
    return job;
  }

  /** Aborts a job, if it still runs. */
  forget(key: string): void {
    const job = this.#jobs.get(key);
    this.#jobs.delete(key);
    job?.cancelExpiry?.();
    job?.ending.abort();
  }

  async close(): Promise<void> {
    const outcomes = [...this.#jobs.values()].map(({ outcome }) => outcome);
    for (const key of [...this.#jobs.keys()]) this.forget(key);
    await Promise.allSettled(outcomes);
  }
}
