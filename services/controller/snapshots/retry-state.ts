import type { Reason } from '../../../shared/contracts/errors.ts';
import { backoffMs } from '../../../shared/runtime/random.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { toReason } from './store.ts';

/** Counts the consecutive failures of one job on a cluster's snapshots, and says when to retry it. */
export class RetryState {
  count = 0;
  /** The reason for the last failure. */
  reason: Reason | undefined;
  readonly #cluster: string;
  readonly #runtime: Runtime;
  #retryAt = 0;

  constructor(cluster: string, runtime: Runtime) {
    this.#cluster = cluster;
    this.#runtime = runtime;
  }

  get mayRetry(): boolean {
    return this.#runtime.clock.now() >= this.#retryAt;
  }

  /** Records a failure and backs off. A recurring cause is logged only once. */
  recordFailure(error: unknown, backoff: Parameters<typeof backoffMs>[0]): void {
    const { clock, random, log } = this.#runtime;
    const reason = toReason(error, log);
    if (reason.code !== this.reason?.code)
      log.warn({ cluster: this.#cluster, code: reason.code }, reason.message);
    this.reason = reason;
    this.#retryAt = clock.now() + backoffMs(backoff, ++this.count, random);
  }

  retryNow(): void {
    this.#retryAt = 0;
  }

  clear(): void {
    this.count = 0;
    this.reason = undefined;
    this.retryNow();
  }
}
