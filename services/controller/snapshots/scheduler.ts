import type { Reason } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { SchedulerHeartbeat, type SnapshotStatus } from '../../../shared/contracts/snapshots.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { Cluster } from '../../../shared/domain/model/state.ts';
import { childController } from '../../../shared/runtime/abort.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import { ClusterSnapshots } from './cluster-snapshots.ts';
import type { SnapshotDeps } from './deps.ts';
import { OtherSchedulers } from './other-schedulers.ts';
import { serveSnapshotRequests } from './serve-requests.ts';
import { ShardOwnership } from './shard-ownership.ts';
import { toReason } from './store.ts';
import type { Task } from './task.ts';
import { Tasks } from './tasks.ts';

/** How much work one scheduler runs at a time. `all` is higher, so that scheduled snapshots never block orders. */
const AT_ONCE = { scheduled: 2, all: 4, hooks: 2, verifications: 1 };
/** How often the store is listed. That finds files deleted by hand or uploaded elsewhere, and resends a lost status. */
const REFRESH_MS = 30_000;
const PROGRESS_MS = 250;
/**
 * Each pass reviews every cluster, and any cluster can ask for one. So passes are a millisecond apart for each so many
 * clusters, or the work would grow with the square of the fleet.
 */
const CLUSTERS_PER_PAUSE_MS = 10;
/** This keeps a heartbeat far below the largest message that the bus carries. */
const STATUSES_PER_HEARTBEAT = 100;

/** Schedulers skip the statuses in each other's heartbeats. Only state caches read them. */
const Heartbeat = SchedulerHeartbeat.omit({ shelves: true });

const DIRS_DIFFER: Reason = {
  code: 'snapshot-dirs-differ',
  message: 'the servers keep snapshots in different folders, so each sees only a part of them',
  hint: 'Give all servers one --snapshot-store, or one --snapshot-dir on shared storage with a copy of what they hold. Until then a restore may not find its snapshot.',
};

interface OwnedCluster {
  snapshots: ClusterSnapshots;
  ending: AbortController;
  /** The state from which its status was last built, and when that status was sent. */
  sent?: { from: string; at: number } | undefined;
}

/** The clusters that one scheduler owns, each with its current state. */
type Share = { snapshots: ClusterSnapshots; cluster: Cluster }[];

/** Takes the ordered and the scheduled snapshots of its share of the clusters, and publishes their snapshot status. */
export class SnapshotScheduler {
  readonly #deps: SnapshotDeps;
  readonly #id: string;
  readonly #ownership: ShardOwnership;
  readonly #tasks: Tasks;
  readonly #others: OtherSchedulers;
  readonly #owned = new Map<string, OwnedCluster>();
  readonly #work = new Set<Promise<void>>();
  readonly #workNotifier: Notifier;
  readonly #listNotifier: Notifier;
  #storeId: string | undefined;
  #warned = false;
  #heartbeats = 0;
  #publishedAt = -Infinity;

  constructor(deps: SnapshotDeps) {
    this.#deps = deps;
    this.#id = deps.random.id();
    this.#ownership = new ShardOwnership(this.#id);
    this.#tasks = new Tasks(deps, this.#id, (cluster) => this.#owned.get(cluster)?.snapshots);
    this.#others = new OtherSchedulers(deps, this.#ownership, this.#tasks);
    this.#workNotifier = new Notifier(deps.clock);
    this.#listNotifier = new Notifier(deps.clock);
  }

  /** Call this when a cluster has changed in a way that cannot wait for the next sweep. */
  wake(): void {
    this.#workNotifier.notify();
  }

  /** Has a task carried out by the scheduler of its cluster, and returns the answer so far. */
  submit = (task: Task): Promise<unknown> => this.#others.submit(task);

  async run(): Promise<void> {
    const { bus, clock, store } = this.#deps;
    const onUpload = (cluster: string) => this.#owned.get(cluster)?.snapshots.list();
    const onSent = (cluster: string) => {
      const { snapshots } = this.#owned.get(cluster) ?? {};
      if (snapshots) this.#start(snapshots.list().then(() => snapshots.prune()));
    };
    const stopServing = serveSnapshotRequests(this.#deps, { id: this.#id, submit: this.submit, onUpload });
    const subscriptions = [
      this.#others.serve(),
      bus.subscribe(subjects.snapshotStatuses, ({ body }) => {
        const heartbeat = parseBody(Heartbeat, body, Infinity);
        if (heartbeat.ok && this.#ownership.recordHeartbeat(heartbeat.value, clock.now())) this.#resendAll();
      }),
      bus.subscribe(subjects.rollCall, () => this.#resendAll()),
    ];
    try {
      await this.#inspectStore();
      await Promise.all([this.#workLoop(), this.#listLoop(), store.remote?.run(this.#others, onSent)]);
    } finally {
      for (const unsubscribe of subscriptions) unsubscribe();
      this.#publish([], true);
      const recorders = [...this.#owned.values()].map(({ snapshots }) => snapshots.continuous.stopped);
      await Promise.all([stopServing(), this.#tasks.close(), ...this.#work, ...recorders]);
    }
  }

  /** Sends every status again, because a new listener has appeared. */
  #resendAll(): void {
    for (const owned of this.#owned.values()) owned.sent = undefined;
    this.#publishedAt = -Infinity;
    this.wake();
  }

  async #workLoop(): Promise<void> {
    const { state, clock, signal } = this.#deps;
    let listenedAt: number | undefined;
    while (!signal.aborted) {
      const next = this.#workNotifier.listen();
      const now = clock.now();
      // A scheduler that cannot read the log stops its heartbeats, so that the others take over.
      listenedAt = state.current ? (listenedAt ?? now) : undefined;
      const knowsPeers = listenedAt !== undefined && now - listenedAt >= TIMING.rollCallMs;
      if (knowsPeers) this.#assignWork(this.#updateShare());
      if (listenedAt !== undefined) this.#publishStatuses();
      const busy = !knowsPeers || [...this.#owned.values()].some(({ snapshots }) => snapshots.taking);
      const pauseMs = Math.floor(this.#owned.size / CLUSTERS_PER_PAUSE_MS);
      if (pauseMs > 0) await sleep(clock, pauseMs, signal);
      await next(busy ? PROGRESS_MS : TIMING.sweepMs, signal);
    }
  }

  /** Acquires and releases clusters as schedulers come and go, and returns those that this one owns. */
  #updateShare(): Share {
    const { state, clock, store, signal } = this.#deps;
    this.#ownership.review(this.#storeId, clock.now());
    const isOwn = (cluster: Cluster | undefined) =>
      cluster && (!cluster.destroyed || store.hook) && this.#ownership.owns(cluster.name);
    for (const [name, { ending }] of this.#owned) {
      if (!isOwn(state.fleet.clusters.get(name)) && this.#owned.delete(name)) ending.abort();
    }
    return [...state.fleet.clusters.values()].filter(isOwn).map((cluster) => {
      let owned = this.#owned.get(cluster.name);
      if (!owned) {
        const ending = childController(signal);
        owned = {
          ending,
          snapshots: new ClusterSnapshots(cluster.name, { ...this.#deps, signal: ending.signal }, () =>
            this.wake(),
          ),
        };
        this.#owned.set(cluster.name, owned);
        this.#listNotifier.notify();
      }
      return { snapshots: owned.snapshots, cluster };
    });
  }

  #assignWork(share: Share): void {
    const wants = share.flatMap((it) => {
      const want = it.snapshots.review(it.cluster);
      return want ? { ...it, want } : [];
    });
    let taking = share.filter(({ snapshots }) => snapshots.taking).length;
    for (const { snapshots, cluster, want } of wants.sort((a, b) => b.want.lateMs - a.want.lateMs)) {
      if (taking++ >= (want.order ? AT_ONCE.all : AT_ONCE.scheduled)) break;
      this.#start(snapshots.take(cluster, want));
    }
    let hooking = share.filter(({ snapshots }) => snapshots.hook.running !== undefined).length;
    for (const { snapshots } of share)
      if (snapshots.isHookDue && hooking++ < AT_ONCE.hooks) this.#start(snapshots.runHook());
    let verifying = share.filter(({ snapshots }) => snapshots.verifications.running !== undefined).length;
    for (const { snapshots, cluster } of share) {
      const due = snapshots.findVerificationDue(cluster);
      if (due && verifying++ < AT_ONCE.verifications) this.#start(snapshots.verify(due, this.#id));
    }
  }

  #start(work: Promise<void>): void {
    const tracked = work.finally(() => {
      this.#work.delete(tracked);
      this.wake();
    });
    this.#work.add(tracked);
  }

  #publishStatuses(): void {
    const { state, clock } = this.#deps;
    const now = clock.now();
    const { storesDiffer } = this.#ownership;
    const statuses: SnapshotStatus[] = [];
    for (const owned of this.#owned.values()) {
      const { snapshots, sent } = owned;
      const cluster = state.fleet.clusters.get(snapshots.name);
      if (!cluster || cluster.destroyed || snapshots.listedAt === -Infinity) continue;
      const from = `${snapshots.version} ${cluster.seq} ${storesDiffer}`;
      // While an operation waits for this status, it is repeated, so that a lost message causes little delay.
      const repeatMs = cluster.orders.length > 0 ? TIMING.sweepMs : Infinity;
      if (sent?.from === from && now - sent.at < repeatMs) continue;
      owned.sent = { from, at: now };
      statuses.push(snapshots.status(cluster, storesDiffer ? [DIRS_DIFFER] : []));
    }
    if (statuses.length === 0 && now - this.#publishedAt < TIMING.heartbeatMs) return;
    do this.#publish(statuses.splice(0, STATUSES_PER_HEARTBEAT));
    while (statuses.length > 0);
    this.#publishedAt = now;
  }

  #publish(statuses: SnapshotStatus[], leaving = false): void {
    const heartbeat: SchedulerHeartbeat = {
      v: 1,
      keeper: this.#id,
      number: this.#heartbeats++,
      store: this.#storeId,
      leaving,
      shelves: statuses,
    };
    this.#deps.bus.publish(subjects.snapshotStatuses, heartbeat);
  }

  /** Lists the store, one cluster at a time. Each listing causes that cluster's status to be sent again. */
  async #listLoop(): Promise<void> {
    const { clock, state, signal } = this.#deps;
    let inspectedAt = clock.now();
    while (!signal.aborted) {
      const next = this.#listNotifier.listen();
      if (this.#storeId === undefined || clock.now() - inspectedAt >= REFRESH_MS) {
        await this.#inspectStore();
        inspectedAt = clock.now();
      }
      for (const { snapshots } of [...this.#owned.values()]) {
        if (
          signal.aborted ||
          clock.now() - snapshots.listedAt < (snapshots.listFailed ? TIMING.sweepMs : REFRESH_MS)
        )
          continue;
        const isFirst = snapshots.listedAt === -Infinity;
        await snapshots.list();
        if (isFirst || state.fleet.clusters.get(snapshots.name)?.orders.length) this.wake();
      }
      await next(TIMING.sweepMs, signal);
    }
  }

  async #inspectStore(): Promise<void> {
    const { store, log } = this.#deps;
    try {
      await store.tidy();
      this.#storeId = await store.identity();
      this.#warned = false;
    } catch (error) {
      const { code, message, hint } = toReason(error, log);
      if (!this.#warned) log.warn({ code, hint }, message);
      this.#warned = true;
      this.#storeId = undefined;
    }
  }
}
