import type { Reason } from '../../../../../shared/contracts/errors.ts';
import { sleep } from '../../../../../shared/runtime/clock.ts';
import { Notifier } from '../../../../../shared/runtime/notifier.ts';
import { backoffMs } from '../../../../../shared/runtime/random.ts';
import type { Runtime } from '../../../../../shared/runtime/runtime.ts';
import { toReason } from '../../store.ts';
import { BUCKET_BACKOFF } from './bucket.ts';

/** The clusters whose files have yet to be sent to the bucket. A cluster stays in it until `send` has succeeded. */
export class UploadQueue {
  /** Why the last attempt failed, for each cluster. */
  readonly failures = new Map<string, Reason>();
  readonly #send: (cluster: string) => Promise<void>;
  readonly #runtime: Runtime;
  readonly #waiting = new Set<string>();
  readonly #active = new Set<string>();
  readonly #added: Notifier;

  constructor(send: (cluster: string) => Promise<void>, runtime: Runtime) {
    this.#send = send;
    this.#runtime = runtime;
    this.#added = new Notifier(runtime.clock);
  }

  add(cluster: string): void {
    this.#waiting.add(cluster);
    this.#added.notify();
  }

  async run(workers: number): Promise<void> {
    await Promise.all(Array.from({ length: workers }, () => this.#work()));
  }

  /** A worker backs off, and not a cluster, so an outage costs the same few requests in a fleet of any size. */
  async #work(): Promise<void> {
    const { clock, random, log, signal } = this.#runtime;
    const findNext = () => [...this.#waiting].find((cluster) => !this.#active.has(cluster));
    for (let failures = 0; !signal.aborted; ) {
      const cluster = findNext();
      if (cluster === undefined) {
        await this.#added.listen()(Infinity, signal);
        continue;
      }
      this.#waiting.delete(cluster);
      this.#active.add(cluster);
      try {
        await this.#send(cluster);
        this.failures.delete(cluster);
        failures = 0;
      } catch (error) {
        if (signal.aborted) return;
        this.failures.set(cluster, toReason(error, log));
        await sleep(clock, backoffMs(BUCKET_BACKOFF, ++failures, random), signal);
        this.#waiting.add(cluster);
      }
      this.#active.delete(cluster);
    }
  }
}
