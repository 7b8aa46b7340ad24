import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Snapshot } from '../../../shared/contracts/snapshots.ts';
import type { SnapshotDeps } from './deps.ts';
import { RetryState } from './retry-state.ts';

const BACKOFF = { firstMs: 5000, maxMs: 15 * 60_000 };

/** One cluster's snapshots on which the operator's hook has yet to succeed. */
export class HookQueue {
  /** The id of the snapshot on which the hook is running. */
  running: string | undefined;
  readonly #name: string;
  readonly #deps: SnapshotDeps;
  readonly #retry: RetryState;
  #waiting: Snapshot[] = [];

  constructor(name: string, deps: SnapshotDeps) {
    this.#name = name;
    this.#deps = deps;
    this.#retry = new RetryState(name, deps);
  }

  /** Takes the stored snapshots, newest first. */
  async noteSnapshots(snapshots: Snapshot[]): Promise<void> {
    const owed = (await this.#deps.store.hook?.pending(this.#name)) ?? [];
    this.#waiting = snapshots.filter(({ id }) => owed.includes(id));
  }

  get isDue(): boolean {
    return this.#retry.mayRetry && this.#waiting.length > 0 && this.running === undefined;
  }

  get failure(): Reason | undefined {
    return this.#waiting.length > 0 ? this.#retry.reason : undefined;
  }

  retryNow = (): void => this.#retry.retryNow();

  /** Runs the hook on the newest snapshot that still needs it, since a copy of that one is worth the most. */
  async run(listAgain: () => Promise<void>): Promise<void> {
    const { store, signal } = this.#deps;
    const [snapshot] = this.#waiting;
    if (!snapshot) return;
    this.running = snapshot.id;
    try {
      await store.hook?.run(this.#name, snapshot, signal);
      this.#retry.clear();
    } catch (error) {
      if (!signal.aborted) this.#retry.recordFailure(error, BACKOFF);
    }
    await listAgain();
    this.running = undefined;
  }
}
