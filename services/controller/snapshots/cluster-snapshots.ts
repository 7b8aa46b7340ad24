import type { Bus } from '../../../shared/bus/bus.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Snapshot, SnapshotOrder, SnapshotStatus } from '../../../shared/contracts/snapshots.ts';
import { seedsInUse } from '../../../shared/domain/access/seeds.ts';
import { newestFirst, nextSerial } from '../../../shared/domain/model/snapshot-order.ts';
import {
  selectExpired,
  snapshotId,
  snapshotSchedule,
} from '../../../shared/domain/model/snapshot-schedule.ts';
import type { Cluster } from '../../../shared/domain/model/state.ts';
import { childController } from '../../../shared/runtime/abort.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { bytes } from '../../../shared/runtime/words.ts';
import type { StateCache } from '../../../shared/state/state-cache.ts';
import { RetryState } from './retry-state.ts';
import { ScheduleClock } from './schedule-clock.ts';
import { type SnapshotStore, toReason } from './store.ts';
import { chooseSource, isInterrupted, pullSnapshot } from './take.ts';

const MINUTE_MS = 60_000;
const BACKOFF = {
  ordered: { firstMs: 250, maxMs: 15_000 },
  scheduled: { firstMs: 1000, maxMs: 5 * MINUTE_MS },
  hook: { firstMs: 5000, maxMs: 15 * MINUTE_MS },
};
/** The longest that a scheduled snapshot waits for an open operation. A stuck one must not stop snapshots for good. */
const MAX_DEFERRAL_MS = 5 * MINUTE_MS;

export interface SnapshotDeps extends Runtime {
  bus: Bus;
  state: StateCache;
  store: SnapshotStore;
}

/** A snapshot that is due. If it has no order, it is a scheduled one. */
interface DueSnapshot {
  order: SnapshotOrder | undefined;
  /** The most overdue snapshot is taken first. */
  lateMs: number;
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

/** One cluster's stored snapshots, and the work on them: taking, pruning and running the hook. */
export class ClusterSnapshots {
  readonly name: string;
  /** Goes up whenever the snapshot status may have changed. */
  version = 0;
  listedAt = -Infinity;
  taking: Attempt | undefined;
  /** The id of the snapshot on which the hook is running. */
  hooking: string | undefined;
  readonly #deps: SnapshotDeps;
  readonly #listings = new KeyedMutex();
  readonly #scheduleClock: ScheduleClock;
  /** The stored snapshots, newest first. */
  #snapshots: Snapshot[] = [];
  #overdue: boolean | undefined;
  #awaitingHook: Snapshot[] = [];
  #listFailure: Reason | undefined;
  readonly #takeRetry: RetryState;
  /** The id of the order that `#takeRetry` is about, or undefined for the schedule. */
  #failedOrder: string | undefined;
  readonly #hookRetry: RetryState;
  #pruneFailure: Reason | undefined;

  constructor(name: string, deps: SnapshotDeps) {
    this.name = name;
    this.#deps = deps;
    this.#scheduleClock = new ScheduleClock(deps.clock);
    this.#takeRetry = new RetryState(name, deps);
    this.#hookRetry = new RetryState(name, deps);
  }

  /** Reads the store. Listings run one at a time, so that an earlier one cannot hide a newly stored snapshot. */
  list(): Promise<void> {
    const { store, clock, log } = this.#deps;
    return this.#listings.run('', async () => {
      try {
        const snapshots = newestFirst(await store.list(this.name));
        const owed = (await store.hook?.pending(this.name)) ?? [];
        this.#snapshots = snapshots;
        this.#awaitingHook = snapshots.filter(({ id }) => owed.includes(id));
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
    return lateMs >= delayMs ? { order: undefined, lateMs } : undefined;
  }

  /** Aborts an attempt that is no longer wanted, and returns the snapshot that could be started, if any. */
  review(cluster: Cluster): DueSnapshot | undefined {
    const { overdue } = this.#scheduleClock.freshness(cluster, this.#snapshots);
    if (overdue !== this.#overdue) this.version++;
    this.#overdue = overdue;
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
      this.#hookRetry.retryNow();
      if (!want.order) await this.#prune(snapshot);
      await this.list();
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

  /** Deletes expired snapshots. It runs only after a new one has been verified, since older ones may be corrupt. */
  async #prune(fresh: Snapshot): Promise<void> {
    const { state, store, log } = this.#deps;
    try {
      const snapshots = await store.list(this.name);
      // Another controller may just have begun a restore, or have been told to keep more snapshots.
      await state.catchUp();
      const cluster = state.fleet.clusters.get(this.name);
      if (!cluster || cluster.destroyed || cluster.incarnation !== fresh.incarnation) return;
      const needed = [fresh.id, this.hooking ?? '', ...seedsInUse(cluster).map(({ id }) => id)];
      const present = { incarnation: cluster.incarnation, needed };
      for (const { id } of selectExpired(snapshots, snapshotSchedule(cluster), present))
        await store.remove(this.name, id);
      this.#pruneFailure = undefined;
    } catch (error) {
      const reason = toReason(error, log);
      // If the log is unavailable, pruning after the next snapshot makes up for it.
      if (reason.code !== 'log-unavailable') this.#pruneFailure = reason;
    }
  }

  get isHookDue(): boolean {
    return (
      this.#hookRetry.mayRetry &&
      this.#awaitingHook.length > 0 &&
      this.hooking === undefined &&
      !this.#listFailure
    );
  }

  /** Runs the hook on the newest snapshot that still needs it, since a copy of that one is worth the most. */
  async runHook(): Promise<void> {
    const { store, signal } = this.#deps;
    const [snapshot] = this.#awaitingHook;
    if (!snapshot) return;
    this.hooking = snapshot.id;
    try {
      await store.hook?.run(this.name, snapshot, signal);
      this.#hookRetry.clear();
    } catch (error) {
      if (!signal.aborted) this.#hookRetry.recordFailure(error, BACKOFF.hook);
    }
    await this.list();
    this.hooking = undefined;
  }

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

  status(cluster: Cluster, more: Reason[]): SnapshotStatus {
    const { progress, trouble } = this.#progressOrFailure(cluster);
    const hookFailure = this.#awaitingHook.length > 0 ? this.#hookRetry.reason : undefined;
    return {
      v: 1,
      cluster: this.name,
      count: this.#snapshots.length,
      ...this.#scheduleClock.freshness(cluster, this.#snapshots),
      filled: cluster.orders.flatMap(({ id }) => this.#find(id) ?? []),
      progress,
      trouble: this.#listFailure ?? trouble,
      warnings: [hookFailure ?? [], this.#pruneFailure ?? [], this.#snapshots.length > 0 ? more : []].flat(),
    };
  }
}
