import type { Reason } from '../../../shared/contracts/errors.ts';
import { parseBody } from '../../../shared/contracts/parse.ts';
import { SchedulerHeartbeat, type SnapshotStatus } from '../../../shared/contracts/snapshots.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { Cluster } from '../../../shared/domain/model/state.ts';
import { childOf } from '../../../shared/runtime/abort.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import { ClusterSnapshots, type SnapshotDeps } from './cluster-snapshots.ts';
import { serveSnapshotRequests } from './serve-requests.ts';
import { ShardOwnership } from './shard-ownership.ts';
import { reasonOf } from './store.ts';

/** How much work one scheduler runs at a time. `all` is higher, so that scheduled snapshots never block orders. */
const AT_ONCE = { scheduled: 2, all: 4, hooks: 2 };
/** How often the store is listed. That finds files deleted by hand or uploaded elsewhere, and resends a lost status. */
const REFRESH_MS = 30_000;
const PROGRESS_MS = 250;
/** This keeps a heartbeat far below the largest message that the bus carries. */
const SHELVES_A_BULLETIN = 100;

/** Schedulers skip the statuses in each other's heartbeats. Only state caches read them. */
const Heartbeat = SchedulerHeartbeat.omit({ shelves: true });

const APART: Reason = {
  code: 'snapshot-dirs-differ',
  message: 'the servers keep snapshots in different folders, so each sees only a part of them',
  hint: 'Give all servers one --snapshot-dir on shared storage, and copy what they hold into it. Until then a restore may not find its snapshot.',
};

interface Held {
  locker: ClusterSnapshots;
  ending: AbortController;
  /** The state from which its status was last built, and when that status was sent. */
  said?: { from: string; at: number } | undefined;
}

/** The clusters that one scheduler owns, each with its current state. */
type Share = { locker: ClusterSnapshots; cluster: Cluster }[];

/** Takes the ordered and the scheduled snapshots of its share of the clusters, and publishes their snapshot status. */
export class SnapshotScheduler {
  readonly #shop: SnapshotDeps;
  readonly #id: string;
  readonly #colleagues: ShardOwnership;
  readonly #held = new Map<string, Held>();
  readonly #work = new Set<Promise<void>>();
  readonly #stirred: Notifier;
  readonly #unlisted: Notifier;
  #store: string | undefined;
  #complained = false;
  #bulletins = 0;
  #spokeAt = -Infinity;

  constructor(shop: SnapshotDeps) {
    this.#shop = shop;
    this.#id = shop.random.id();
    this.#colleagues = new ShardOwnership(this.#id);
    this.#stirred = new Notifier(shop.clock);
    this.#unlisted = new Notifier(shop.clock);
  }

  /** Call this when a cluster has changed in a way that cannot wait for the next sweep. */
  wake(): void {
    this.#stirred.notify();
  }

  async run(): Promise<void> {
    const { bus, clock } = this.#shop;
    const closeCounter = serveSnapshotRequests(this.#shop, this.#id, (cluster) =>
      this.#held.get(cluster)?.locker.list(),
    );
    const subscriptions = [
      bus.subscribe(subjects.shelves, ({ body }) => {
        const bulletin = parseBody(Heartbeat, body, Infinity);
        if (bulletin.ok && this.#colleagues.hear(bulletin.value, clock.now())) this.#repeat();
      }),
      bus.subscribe(subjects.rollCall, () => this.#repeat()),
    ];
    try {
      await this.#inspectStore();
      await Promise.all([this.#keep(), this.#list()]);
    } finally {
      for (const unsubscribe of subscriptions) unsubscribe();
      this.#publish([], true);
      await Promise.all([closeCounter(), ...this.#work]);
    }
  }

  /** Sends every status again, because a new listener has appeared. */
  #repeat(): void {
    for (const held of this.#held.values()) held.said = undefined;
    this.#spokeAt = -Infinity;
    this.wake();
  }

  async #keep(): Promise<void> {
    const { state, clock, signal } = this.#shop;
    let listenedAt: number | undefined;
    while (!signal.aborted) {
      const next = this.#stirred.listen();
      const now = clock.now();
      // A scheduler that cannot read the log stops its heartbeats, so that the others take over.
      listenedAt = state.current ? (listenedAt ?? now) : undefined;
      const acquainted = listenedAt !== undefined && now - listenedAt >= TIMING.rollCallMs;
      if (acquainted) this.#assignWork(this.#share());
      if (listenedAt !== undefined) this.#speak();
      const busy = !acquainted || [...this.#held.values()].some(({ locker }) => locker.taking);
      await next(busy ? PROGRESS_MS : TIMING.sweepMs, signal);
    }
  }

  /** Acquires and releases clusters as schedulers come and go, and returns those that this one owns. */
  #share(): Share {
    const { state, clock, store, signal } = this.#shop;
    this.#colleagues.review(this.#store, clock.now());
    const isOwn = (cluster: Cluster | undefined) =>
      cluster && (!cluster.destroyed || store.hook) && this.#colleagues.owns(cluster.name);
    for (const [name, { ending }] of this.#held) {
      if (!isOwn(state.fleet.clusters.get(name)) && this.#held.delete(name)) ending.abort();
    }
    return [...state.fleet.clusters.values()].filter(isOwn).map((cluster) => {
      let held = this.#held.get(cluster.name);
      if (!held) {
        const ending = childOf(signal);
        held = {
          ending,
          locker: new ClusterSnapshots(cluster.name, { ...this.#shop, signal: ending.signal }),
        };
        this.#held.set(cluster.name, held);
        this.#unlisted.notify();
      }
      return { locker: held.locker, cluster };
    });
  }

  #assignWork(share: Share): void {
    const wants = share.flatMap((it) => {
      const want = it.locker.review(it.cluster);
      return want ? { ...it, want } : [];
    });
    let taking = share.filter(({ locker }) => locker.taking).length;
    for (const { locker, cluster, want } of wants.sort((a, b) => b.want.lateMs - a.want.lateMs)) {
      if (taking++ >= (want.order ? AT_ONCE.all : AT_ONCE.scheduled)) break;
      this.#start(locker.take(cluster, want));
    }
    let hooking = share.filter(({ locker }) => locker.hooking !== undefined).length;
    for (const { locker } of share)
      if (locker.owesHook && hooking++ < AT_ONCE.hooks) this.#start(locker.runHook());
  }

  #start(work: Promise<void>): void {
    const tracked = work.finally(() => {
      this.#work.delete(tracked);
      this.wake();
    });
    this.#work.add(tracked);
  }

  #speak(): void {
    const { state, clock } = this.#shop;
    const now = clock.now();
    const { apart } = this.#colleagues;
    const shelves: SnapshotStatus[] = [];
    for (const held of this.#held.values()) {
      const { locker, said } = held;
      const cluster = state.fleet.clusters.get(locker.name);
      if (!cluster || cluster.destroyed || locker.listedAt === -Infinity) continue;
      const from = `${locker.version} ${cluster.seq} ${apart}`;
      // While an operation waits for this status, it is repeated, so that a lost message causes little delay.
      const repeatMs = cluster.orders.length > 0 ? TIMING.sweepMs : Infinity;
      if (said?.from === from && now - said.at < repeatMs) continue;
      held.said = { from, at: now };
      shelves.push(locker.shelf(cluster, apart ? [APART] : []));
    }
    if (shelves.length === 0 && now - this.#spokeAt < TIMING.heartbeatMs) return;
    do this.#publish(shelves.splice(0, SHELVES_A_BULLETIN));
    while (shelves.length > 0);
    this.#spokeAt = now;
  }

  #publish(shelves: SnapshotStatus[], leaving = false): void {
    const bulletin: SchedulerHeartbeat = {
      v: 1,
      keeper: this.#id,
      number: this.#bulletins++,
      store: this.#store,
      leaving,
      shelves,
    };
    this.#shop.bus.publish(subjects.shelves, bulletin);
  }

  /** Lists the store, one cluster at a time. Each listing causes that cluster's status to be sent again. */
  async #list(): Promise<void> {
    const { clock, state, signal } = this.#shop;
    let inspectedAt = clock.now();
    while (!signal.aborted) {
      const next = this.#unlisted.listen();
      if (this.#store === undefined || clock.now() - inspectedAt >= REFRESH_MS) {
        await this.#inspectStore();
        inspectedAt = clock.now();
      }
      for (const { locker } of [...this.#held.values()]) {
        if (signal.aborted || clock.now() - locker.listedAt < (locker.unlisted ? TIMING.sweepMs : REFRESH_MS))
          continue;
        await locker.list();
        if (state.fleet.clusters.get(locker.name)?.orders.length) this.wake();
      }
      await next(TIMING.sweepMs, signal);
    }
  }

  async #inspectStore(): Promise<void> {
    const { store, log } = this.#shop;
    try {
      await store.tidy();
      this.#store = await store.identity();
      this.#complained = false;
    } catch (error) {
      const { code, message, hint } = reasonOf(error, log);
      if (!this.#complained) log.warn({ code, hint }, message);
      this.#complained = true;
      this.#store = undefined;
    }
  }
}
