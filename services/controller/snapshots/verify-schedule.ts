import type { Reason } from '../../../shared/contracts/errors.ts';
import { isProven, type Snapshot, type SnapshotStatus } from '../../../shared/contracts/snapshots.ts';
import { ageByDate, snapshotSchedule } from '../../../shared/domain/model/snapshot-schedule.ts';
import type { Cluster } from '../../../shared/domain/model/state.ts';
import { ignore } from '../../../shared/runtime/ignore.ts';
import type { SnapshotDeps } from './deps.ts';
import { RetryState } from './retry-state.ts';
import { TestRestore } from './verify.ts';

const MINUTE_MS = 60_000;
/** A snapshot is verified each day, or after this many intervals of the schedule if that is sooner. */
const PERIOD = { mostMs: 24 * 60 * MINUTE_MS, intervals: 24 };
/** A cluster that has just been formed or restored, or taken over from another server, is left alone for this long. */
const SETTLING_MS = 10 * MINUTE_MS;
const BACKOFF = { firstMs: 5000, maxMs: 60 * MINUTE_MS };

/** Says when one cluster's next test restore is due, and runs it. Methods take its stored snapshots, newest first. */
export class VerifySchedule {
  /** The id of the snapshot that is being verified. */
  running: string | undefined;
  readonly #name: string;
  readonly #deps: SnapshotDeps;
  readonly #retry: RetryState;
  #seen: { incarnation: string; at: number } | undefined;

  constructor(name: string, deps: SnapshotDeps) {
    this.#name = name;
    this.#deps = deps;
    this.#retry = new RetryState(name, deps);
  }

  /** Returns the snapshot to verify now, if any. After a failure that is the next one to be stored. */
  findDue(cluster: Cluster, stored: Snapshot[]): Snapshot | undefined {
    const { clock } = this.#deps;
    const { incarnation } = cluster;
    if (this.#seen?.incarnation !== incarnation) this.#seen = { incarnation, at: clock.now() };
    const everyMs = snapshotSchedule(cluster).everyMs || Infinity;
    const own = stored.filter((it) => it.incarnation === incarnation && !it.pending);
    const { at, failure } = own.find(({ verification }) => verification)?.verification ?? {};
    const ageMs = at === undefined || failure ? undefined : ageByDate(Date.parse(at), clock.wall());
    const isWanted = (ageMs ?? Infinity) >= Math.min(PERIOD.mostMs, PERIOD.intervals * everyMs);
    if (!isWanted) this.#retry.clear();
    const isSettled = clock.now() - this.#seen.at >= Math.min(SETTLING_MS, everyMs);
    // A cluster in trouble needs its hosts for itself.
    const isCalm = !cluster.destroyed && cluster.open.length === 0 && cluster.health !== 'unavailable';
    const isDue = isWanted && isSettled && isCalm && this.running === undefined && this.#retry.mayRetry;
    return isDue && !own[0]?.verification ? own[0] : undefined;
  }

  async run(snapshot: Snapshot, scheduler: string, listAgain: () => Promise<void>): Promise<void> {
    const { signal } = this.#deps;
    this.running = snapshot.id;
    try {
      // Nobody polls a scheduled test restore, so its progress is dropped.
      const job = { signal, report: ignore };
      await new TestRestore(this.#deps, scheduler, this.#name, snapshot, job).run();
      this.#retry.clear();
    } catch (error) {
      if (!signal.aborted) this.#retry.recordFailure(error, BACKOFF);
    }
    await listAgain();
    this.running = undefined;
  }

  status(
    { incarnation }: Cluster,
    stored: Snapshot[],
  ): Pick<SnapshotStatus, 'proven'> & { warnings: Reason[] } {
    const own = stored.filter((it) => it.incarnation === incarnation);
    const { id, takenAt, verification } = own.find(isProven) ?? {};
    const failure = own.find((it) => it.verification)?.verification?.failure;
    // One failure may be a restart of the agent. An outage of the store has a warning of its own.
    const obstacle =
      this.#retry.count > 1 && this.#retry.reason?.code !== 'snapshot-store-unavailable'
        ? this.#retry.reason
        : undefined;
    const warning = failure ?? obstacle;
    return {
      proven: id && takenAt && verification ? { id, takenAt, verifiedAt: verification.at } : undefined,
      warnings: warning ? [warning] : [],
    };
  }
}
