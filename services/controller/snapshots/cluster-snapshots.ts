import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Snapshot, SnapshotOrder, SnapshotStatus } from '../../../shared/contracts/snapshots.ts';
import { newestFirst, nextSerial } from '../../../shared/domain/model/snapshot-order.ts';
import { snapshotId, snapshotSchedule } from '../../../shared/domain/model/snapshot-schedule.ts';
import type { Cluster } from '../../../shared/domain/model/state.ts';
import { sendingSnapshot } from '../../../shared/reasons/bucket.ts';
import { childController } from '../../../shared/runtime/abort.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { bytes } from '../../../shared/runtime/words.ts';
import { ContinuousBackup } from './changes/continuous-backup.ts';
import type { SnapshotDeps } from './deps.ts';
import { HookQueue } from './hook-queue.ts';
import { applyRetention } from './retention.ts';
import { RetryState } from './retry-state.ts';
import { ScheduleClock } from './schedule-clock.ts';
import { chooseSource, isInterrupted } from './sources.ts';
import { toReason } from './store.ts';
import { pullSnapshot } from './take.ts';
import { VerifySchedule } from './verify-schedule.ts';

const MINUTE_MS = 60_000;
const BACKOFF = {
  ordered: { firstMs: 250, maxMs: 15_000 },
  scheduled: { firstMs: 1000, maxMs: 5 * MINUTE_MS },
};
/** The longest that a scheduled snapshot waits for an open operation. A stuck one must not stop snapshots for good. */
const MAX_DEFERRAL_MS = 5 * MINUTE_MS;

/** A snapshot that is due. If it has no order, it is a scheduled one. */
interface DueSnapshot {
  order: SnapshotOrder | undefined;
  /** The most overdue snapshot is taken first. */
  lateMs: number;
  /** It is taken ahead of the schedule, as a base for saved changes. */
  isBase?: boolean;
}

/** One attempt to take a snapshot. */
interface Attempt {
  order: SnapshotOrder;
  ending: AbortController;
  /** The member that it is taken from. */
  member?: string;
  progress?: Reason;
}

/**
 * Whether an attempt has made real progress. Asking does not count, since a failing attempt begins that way too. The
 * exception is a salvage, which works for a long time before it sends anything.
 */
const hasProgressed = ({ order, progress }: Attempt): boolean =>
  progress?.code === 'snapshot-receiving' || (progress !== undefined && order.salvage !== undefined);

/** One cluster's stored snapshots, and the work on them: taking, pruning, verifying, and running the hook. */
export class ClusterSnapshots {
  readonly name: string;
  /** Goes up whenever the snapshot status may have changed. */
  version = 0;
  listedAt = -Infinity;
  taking: Attempt | undefined;
  readonly hook: HookQueue;
  readonly continuous: ContinuousBackup;
  readonly verifications: VerifySchedule;
  /** The ids of the snapshots that tasks are working on, which retention must keep. */
  readonly inUse = new Set<string>();
  readonly #deps: SnapshotDeps;
  readonly #listings = new KeyedMutex();
  readonly #scheduleClock: ScheduleClock;
  /** The stored snapshots, newest first. */
  #snapshots: Snapshot[] = [];
  #lastScheduled: Snapshot | undefined;
  /** The parts of the status that change with time alone, as they were at the last review. */
  #timedStatus = '';
  #listFailure: Reason | undefined;
  readonly #takeRetry: RetryState;
  /** The id of the order that `#takeRetry` is about, or undefined for the schedule. */
  #failedOrder: string | undefined;
  #pruneFailure: Reason | undefined;

  /** `wake` has the scheduler review this cluster at once. */
  constructor(name: string, deps: SnapshotDeps, wake: () => void) {
    this.name = name;
    this.#deps = deps;
    this.#scheduleClock = new ScheduleClock(deps.clock);
    this.#takeRetry = new RetryState(name, deps);
    this.hook = new HookQueue(name, deps);
    this.continuous = new ContinuousBackup(deps, wake);
    this.verifications = new VerifySchedule(name, deps);
  }

  /** Reads the store. Listings run one at a time, so that an earlier one cannot hide a newly stored snapshot. */
  list(): Promise<void> {
    const { store, clock, log } = this.#deps;
    return this.#listings.run('', async () => {
      try {
        const snapshots = newestFirst(await store.list(this.name, { mayBeStale: this.listedAt > -Infinity }));
        await this.hook.noteSnapshots(snapshots);
        this.#snapshots = snapshots;
        this.continuous.noteSnapshots(snapshots);
        this.#listFailure = undefined;
      } catch (error) {
        this.#listFailure = toReason(error, log);
      }
      this.listedAt = clock.now();
      this.version++;
    });
  }

  get listFailed(): boolean {
    return this.#listFailure !== undefined;
  }

  #find(id: string): Snapshot | undefined {
    return this.#snapshots.find((snapshot) => snapshot.id === id);
  }

  #findDue(cluster: Cluster): DueSnapshot | undefined {
    const open = cluster.destroyed ? [] : cluster.orders.filter(({ id }) => !this.#find(id));
    // A salvage goes first, since any other snapshot needs the quorum that the salvage is to bring back.
    const order = open.find(({ salvage }) => salvage) ?? open[0];
    // The agents take a moment to find the members of a cluster that has just been imported.
    if (
      order?.cause === 'import' &&
      cluster.members.some(({ role, hasVoted }) => role === 'voter' && !hasVoted)
    )
      return undefined;
    if (order) return { order, lateMs: Number.MAX_VALUE };
    const lateMs = this.#scheduleClock.lateByMs(cluster, this.#snapshots);
    const changing = cluster.open.length > 0;
    const delayMs = changing ? Math.min(MAX_DEFERRAL_MS, snapshotSchedule(cluster).everyMs / 2) : 0;
    if (lateMs >= delayMs) return { order: undefined, lateMs };
    const baseLateMs = this.continuous.baseLateByMs(cluster);
    return baseLateMs === undefined ? undefined : { order: undefined, lateMs: baseLateMs, isBase: true };
  }

  /** Aborts an attempt that is no longer wanted, and returns the snapshot that could be started, if any. */
  review(cluster: Cluster): DueSnapshot | undefined {
    if (this.listedAt > -Infinity) this.continuous.review(cluster);
    const { overdue } = this.#scheduleClock.freshness(cluster, this.#snapshots);
    const timedStatus = [
      overdue,
      this.continuous.state(cluster),
      ...this.#passingWarnings(cluster).map(({ code }) => code),
    ].join();
    if (timedStatus !== this.#timedStatus) this.version++;
    this.#timedStatus = timedStatus;
    if (this.taking) {
      const { order, member = '', ending } = this.taking;
      const wanted = order.cause === 'schedule' || cluster.orders.some(({ id }) => id === order.id);
      if (!wanted || cluster.destroyed || isInterrupted(cluster, member)) ending.abort();
      return undefined;
    }
    if (this.listedAt === -Infinity || this.#listFailure) return undefined;
    const want = this.#findDue(cluster);
    const isMoot = !want || want.order?.id !== this.#failedOrder;
    if (this.#takeRetry.reason && isMoot) {
      this.#takeRetry.clear();
      this.version++;
    }
    return this.#takeRetry.mayRetry ? want : undefined;
  }

  async take(cluster: Cluster, want: DueSnapshot): Promise<void> {
    const { state, store, clock, random, log, signal } = this.#deps;
    const order = want.order ?? { id: snapshotId(clock.wall(), random.id()), cause: 'schedule' };
    const ending = childController(signal);
    const taking: Attempt = { order, ending };
    this.taking = taking;
    const onProgress = (progress: Reason) => {
      taking.progress = progress;
      this.version++;
    };
    try {
      const source = chooseSource(order, cluster, state.input(), this.#takeRetry.count);
      taking.member = source.member;
      const context = { ...this.#deps, signal: ending.signal };
      const startedAt = clock.now();
      const place = {
        serial: nextSerial(this.#snapshots, state.fleet.seq),
        day: want.order ? undefined : this.#scheduleClock.day(cluster, this.#snapshots),
      };
      const snapshot = await pullSnapshot(context, store, { cluster, order, place, source, onProgress });
      this.#scheduleClock.recordTaken(snapshot.id, startedAt);
      log.info(
        { cluster: this.name },
        `stored snapshot ${snapshot.id} from ${source.host}, ${bytes(snapshot.bytes)}`,
      );
      this.#takeRetry.clear();
      this.hook.retryNow();
      if (want.isBase) this.continuous.noteBaseTaken();
      if (!want.order) this.#lastScheduled = snapshot;
      // Retention may wait long for a bucket, which must not hold up the next snapshot.
      if (!want.order && store.remote) void this.prune();
      await (want.order || store.remote ? this.list() : this.prune());
      if (!this.#listFailure) this.#scheduleClock.forgetAllBut(this.#snapshots);
    } catch (error) {
      if (!ending.signal.aborted) {
        this.#takeRetry.recordFailure(error, want.order ? BACKOFF.ordered : BACKOFF.scheduled);
        this.#failedOrder = want.order?.id;
      }
    } finally {
      ending.abort();
      this.taking = undefined;
      this.version++;
    }
  }

  /** Applies retention, once this server has taken a scheduled snapshot, and lists the store again. */
  async prune(): Promise<void> {
    const fresh = this.#lastScheduled;
    if (!fresh) return this.list();
    try {
      const inUse = [...this.inUse, ...[this.hook.running ?? [], this.verifications.running ?? []].flat()];
      await this.#listings.run('prune', () => applyRetention(this.#deps, this.name, fresh, inUse));
      this.#pruneFailure = undefined;
    } catch (error) {
      const reason = toReason(error, this.#deps.log);
      // These have warnings of their own, and pruning after the next snapshot makes up for them.
      if (reason.code !== 'log-unavailable' && reason.code !== 'snapshot-store-unavailable')
        this.#pruneFailure = reason;
    }
    await this.list();
  }

  get isHookDue(): boolean {
    return this.hook.isDue && !this.#listFailure;
  }

  runHook = (): Promise<void> => this.hook.run(() => this.list());

  findVerificationDue = (cluster: Cluster): Snapshot | undefined =>
    this.#listFailure ? undefined : this.verifications.findDue(cluster, this.#snapshots);

  verify = (snapshot: Snapshot, scheduler: string): Promise<void> =>
    this.verifications.run(snapshot, scheduler, () => this.list());

  /** Why attempts fail. One failure of a scheduled snapshot may be just an election, and is retried within a second. */
  get #lastingFailure(): Reason | undefined {
    const { reason, count } = this.#takeRetry;
    return this.#failedOrder !== undefined || count > 1 ? reason : undefined;
  }

  /** Returns the current attempt's progress, or else why the last one failed. Only an operation shows progress. */
  #progressOrFailure({ orders }: Cluster): Pick<SnapshotStatus, 'progress' | 'trouble'> {
    const shown = orders.length > 0 ? this.taking : undefined;
    const trouble = this.#lastingFailure;
    return !trouble || (shown && hasProgressed(shown)) ? { progress: shown?.progress } : { trouble };
  }

  #passingWarnings = (cluster: Cluster): Reason[] => [
    ...(this.#deps.store.remote?.warnings(this.name) ?? []),
    ...this.continuous.warnings(cluster),
  ];

  status(cluster: Cluster, more: Reason[]): SnapshotStatus {
    const stored = cluster.orders.flatMap(({ id }) => this.#find(id) ?? []);
    // A person's snapshot is saved once it has left the machine. Nothing else waits for the bucket.
    const unsent = stored.filter(({ cause, pending }) => pending && cause === 'manual');
    const sending =
      unsent[0] && (this.#deps.store.remote?.outage(this.name) ?? sendingSnapshot(unsent[0].id));
    const { progress = sending, trouble } = this.#progressOrFailure(cluster);
    const { proven, warnings } = this.verifications.status(cluster, this.#snapshots);
    return {
      v: 1,
      cluster: this.name,
      count: this.#snapshots.length,
      ...this.#scheduleClock.freshness(cluster, this.#snapshots),
      proven,
      changes: this.continuous.state(cluster),
      filled: stored
        .filter((it) => !unsent.includes(it))
        .map(({ pending: _, verification: __, ...snapshot }) => snapshot),
      progress,
      trouble: this.#listFailure ?? trouble,
      warnings: [
        ...this.#passingWarnings(cluster),
        ...warnings,
        ...[this.hook.failure ?? [], this.#pruneFailure ?? [], this.#snapshots.length > 0 ? more : []].flat(),
      ],
    };
  }
}
