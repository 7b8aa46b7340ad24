import { errorMessage, QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import { childController } from '../../../shared/runtime/abort.ts';
import { backoffMs } from '../../../shared/runtime/random.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import type { Restorer, Seeded } from './restorer.ts';

/** The backoff grows quickly, because each attempt downloads the whole snapshot again. */
const RETRY_BACKOFF = { firstMs: 1000, maxMs: 60_000 };
/** How often progress triggers a report. */
const PROGRESS_EVERY_MS = 500;

/** The reason code for a restore that is in progress. It is the only one here that is not a failure. */
export const SEED_PENDING = 'seed-pending';

/** Downloads the snapshot. Its bytes are verified only once the iteration has ended without a `QuorateError`. */
type FetchSeed = (assignment: Seeded, signal: AbortSignal) => AsyncIterable<Uint8Array>;

/** Restores a founder's snapshot in the background, so that its supervisor stays free to take a new assignment. */
export class SnapshotRestore {
  /** How much of the snapshot has arrived. It is undefined between attempts. */
  receivedBytes: number | undefined;
  readonly #runtime: Runtime;
  readonly #restorer: Restorer;
  readonly #fetch: FetchSeed;
  readonly #onChange: () => void;
  #attempt: { abort: AbortController; ended: Promise<void> } | undefined;
  #failure: { reason: Reason; count: number; retryAt: number } | undefined;

  /** `onChange` is called as bytes arrive, and when an attempt ends. */
  constructor(runtime: Runtime, restorer: Restorer, fetch: FetchSeed, onChange: () => void) {
    this.#runtime = runtime;
    this.#restorer = restorer;
    this.#fetch = fetch;
    this.#onChange = onChange;
  }

  /**
   * Starts an attempt if one is due, and returns what the member is waiting for. Call it for as long as a founder that
   * has never run has no data. A failure is returned until an attempt succeeds, so that retries cause no events.
   */
  async ensureStarted(assignment: Seeded): Promise<Reason> {
    if (!this.#attempt) {
      const blocker = await this.#restorer.checkRestore(assignment);
      if (blocker) return blocker;
      if (this.#runtime.clock.now() >= (this.#failure?.retryAt ?? -Infinity)) this.#begin(assignment);
    }
    return this.#failure?.reason ?? pending(assignment);
  }

  /** Aborts the current attempt, if there is one. Once this resolves, nothing more is written. */
  async stop(): Promise<void> {
    this.#attempt?.abort.abort();
    await this.#attempt?.ended;
  }

  #begin(assignment: Seeded): void {
    const abort = childController(this.#runtime.signal);
    const { signal } = abort;
    this.receivedBytes = 0;
    const ended = this.#restorer
      .restore(assignment, this.#fetchWithProgress(assignment, signal), signal)
      .then(
        () => {
          this.#failure = undefined;
        },
        (error: unknown) => (signal.aborted ? undefined : this.#fail(assignment, error)),
      )
      .finally(() => {
        abort.abort();
        this.#attempt = undefined;
        this.receivedBytes = undefined;
        this.#onChange();
      });
    this.#attempt = { abort, ended };
  }

  async *#fetchWithProgress(assignment: Seeded, signal: AbortSignal): AsyncIterable<Uint8Array> {
    const { clock } = this.#runtime;
    let [bytes, reportedAt] = [0, clock.now()];
    for await (const chunk of this.#fetch(assignment, signal)) {
      bytes += chunk.length;
      if (
        bytes === assignment.bootstrap.seed.snapshot.bytes ||
        clock.now() - reportedAt >= PROGRESS_EVERY_MS
      ) {
        [this.receivedBytes, reportedAt] = [bytes, clock.now()];
        this.#onChange();
      }
      yield chunk;
    }
  }

  #fail(assignment: Seeded, error: unknown): void {
    const { clock, random, log } = this.#runtime;
    const { host, cluster } = assignment;
    const reason =
      error instanceof QuorateError
        ? { ...error.toJSON(), host }
        : restoreFailed(assignment, errorMessage(error));
    if (reason.message !== this.#failure?.reason.message)
      log.error({ cluster, code: reason.code, hint: reason.hint }, reason.message);
    const count = (this.#failure?.count ?? 0) + 1;
    this.#failure = { reason, count, retryAt: clock.now() + backoffMs(RETRY_BACKOFF, count, random) };
  }
}

const pending = ({ host, bootstrap }: Seeded): Reason => ({
  code: SEED_PENDING,
  host,
  message: `${host} is fetching and restoring snapshot ${bootstrap.seed.snapshot.id}`,
  hint: 'This takes as long as the snapshot’s size asks for.',
});

const restoreFailed = ({ host, cluster, bootstrap }: Seeded, why: string): Reason => ({
  code: 'restore-failed',
  host,
  message: `${host} cannot restore snapshot ${bootstrap.seed.snapshot.id}: ${why}`,
  hint: `This is tried again. If the snapshot is at fault, call the restore off (quorate cancel ${cluster}), or destroy a cluster that was to be formed from it.`,
});
