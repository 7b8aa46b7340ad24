import { BusError, type EventLog } from '../../../shared/bus/bus.ts';
import { type Refusal, refuse } from '../../../shared/contracts/errors.ts';
import { type Entry, flattenEntry, type LoggedEvent, readEntry } from '../../../shared/contracts/log.ts';
import type { Answer, At, EventPage, PastClusterView } from '../../../shared/contracts/queries.ts';
import type { OperationView } from '../../../shared/contracts/views.ts';
import { authorize } from '../../../shared/domain/access/authorize.ts';
import { redact } from '../../../shared/domain/access/redact.ts';
import type { Reader } from '../../../shared/domain/access/scope.ts';
import { isConfined, isInScope } from '../../../shared/domain/access/scope.ts';
import { unknownCluster } from '../../../shared/domain/engine/unknown-names.ts';
import { findOperationRecord } from '../../../shared/domain/model/evolve/operations.ts';
import type { Fleet } from '../../../shared/domain/model/fleet.ts';
import type { PlannerInput } from '../../../shared/domain/model/planner-input.ts';
import type { Operation } from '../../../shared/domain/model/state.ts';
import { operationView } from '../../../shared/domain/views/operation.ts';
import { pastView } from '../../../shared/domain/views/past.ts';
import { HOST_COMMANDS } from '../../../shared/operations/index.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import type { StateCache } from '../../../shared/state/state-cache.ts';
import type { ReplayRange } from './cluster-index.ts';
import { LogIndex, type Range } from './log-index.ts';

/** The most past views that one reader may be waiting for at a time. */
const MAX_OPEN_REPLAYS = 64;
/** A page ends early once its entries have this many characters. */
const PAGE_CHARS = 512 * 1024;

/** A confined caller's page is merged from its clusters' indexes. With more clusters, it is sifted from the whole log. */
const MAX_MERGED_CLUSTERS = 16;

const CHANGED = 'the event log has changed under this projector';

type PageRequest = { cluster?: string | undefined; limit: number; caller?: Reader } & Range;

/**
 * Reads past events and views from the log. Its methods throw {@link BusError} when the log cannot be reached. `reader`
 * names the caller: each gets one replay at a time, so that none can keep the log busy for the others.
 */
export class History {
  readonly #log: EventLog;
  readonly #state: StateCache;
  readonly #signal: AbortSignal;
  readonly #readers = new KeyedMutex();
  readonly #openReplays = new Map<string, number>();
  #latestIndex: LogIndex | undefined;

  constructor(log: EventLog, state: StateCache, signal: AbortSignal) {
    this.#log = log;
    this.#state = state;
    this.#signal = signal;
  }

  /** When the log has lost entries, the state cache builds a new fleet, which needs a new index. */
  get #index(): LogIndex {
    const { fleet } = this.#state;
    if (this.#latestIndex?.fleet !== fleet) this.#latestIndex = new LogIndex(this.#log, fleet, this.#signal);
    return this.#latestIndex;
  }

  /** Call this with each new entry of the log. */
  note(entry: Entry): void {
    this.#index.recent.add(entry);
  }

  /** Returns how many entries of the log this projector has yet to read. */
  async lag(): Promise<number> {
    const lastSeq = await this.#log.lastSeq();
    return Math.max(0, lastSeq - this.#state.fleet.seq);
  }

  /** Refuses a sequence beyond the log's end. It catches up first, because another projector may be ahead of it. */
  async checkReached(seq: number): Promise<Refusal | undefined> {
    if (seq > this.#state.fleet.seq) await this.#state.catchUp();
    if (seq <= this.#state.fleet.seq) return undefined;
    return refuse({
      code: 'beyond-log',
      message: `the event log ends at ${this.#state.fleet.seq}, before ${seq}`,
      hint: 'Take a sequence from "quorate events". If the log once held this one, it has been recreated or restored.',
    });
  }

  /**
   * Returns up to `limit` events, or a few more, because the events of one decision stay together. A confined caller's
   * page may be empty although it is not the last.
   */
  async page(request: PageRequest): Promise<EventPage> {
    const { limit, caller } = request;
    const index = this.#index;
    const { seq } = index.fleet;
    const forwards = 'after' in request;
    // One extra sequence shows whether there is a next page.
    const seqs = await findSeqs(index, request, limit + 1, seq);

    const events: LoggedEvent[] = [];
    let [taken, chars] = [0, 0];
    for await (const entry of this.#entries(index, seqs.slice(0, limit))) {
      const own = authorize(caller, { kind: 'event', subject: entry.subject })
        ? []
        : redact(caller, flattenEntry(entry));
      events.push(...(forwards ? own : own.reverse()));
      taken += 1;
      chars += entry.body.length;
      if (events.length >= limit || chars >= PAGE_CHARS) break;
    }
    return { events, next: taken < seqs.length ? (seqs[taken - 1] ?? null) : null, seq };
  }

  async clusterAt(name: string, at: At, reader = ''): Promise<Answer<PastClusterView>> {
    if ((this.#openReplays.get(reader) ?? 0) >= MAX_OPEN_REPLAYS) {
      return refuse({
        code: 'busy',
        message: `the projector is working on ${MAX_OPEN_REPLAYS} past views${reader && ` for ${reader}`}`,
        hint: 'Ask again shortly.',
      });
    }
    this.#countReplays(reader, 1);
    try {
      const refusal = typeof at === 'number' && (await this.checkReached(at));
      return refusal || (await this.#readers.run(reader, () => this.#pastView(name, at)));
    } finally {
      this.#countReplays(reader, -1);
    }
  }

  #countReplays(reader: string, change: number): void {
    const open = (this.#openReplays.get(reader) ?? 0) + change;
    if (open > 0) this.#openReplays.set(reader, open);
    else this.#openReplays.delete(reader);
  }

  async #pastView(name: string, at: At): Promise<Answer<PastClusterView>> {
    const index = this.#index;
    const clusterIndex = index.fleet.clusters.has(name) ? await index.loadClusterIndex(name) : undefined;
    const input = this.#state.input();
    const nowMs = input.wall.getTime();
    const first = clusterIndex?.firstChange(nowMs);
    if (!clusterIndex || !first) return unknownCluster(name, input);
    const range = clusterIndex.findReplayRange(
      typeof at === 'number' ? { seq: at } : { atMs: Date.parse(at), nowMs },
    );
    if (!range) {
      const { seq, atMs } = first;
      return refuse({
        code: 'before-cluster',
        message: `${name} did not exist at ${at}: its first event is ${seq}, at ${new Date(atMs).toISOString()}`,
        hint: `"quorate events ${name}" lists the sequences and times to choose from.`,
      });
    }
    const { cluster, last, verdict } = await this.#replay(index, range);
    return { ok: true, data: pastView(cluster, last, verdict) };
  }

  /**
   * Returns an operation's view, and replays the log for each cluster that keeps only an idempotency record of it. The
   * fleet may reduce more operations to records during a replay, so this loops until nothing is missing.
   */
  async operation(
    id: string,
    input: PlannerInput,
    reader = '',
    caller?: Reader,
  ): Promise<OperationView | undefined> {
    const replayed = new Map<string, Operation>();
    for (;;) {
      const missing = findRecordOnly(id, input.fleet).filter(
        ([name]) => !replayed.has(name) && isInScope(caller, name),
      );
      if (missing.length === 0) return operationView(id, input, replayed, caller);
      for (const [name, seq] of missing)
        replayed.set(name, await this.#readers.run(reader, () => this.#replayOperation(id, name, seq)));
    }
  }

  /** Replays a cluster up to the entry `seq`, and returns the operation that ended there. */
  async #replayOperation(id: string, name: string, seq: number): Promise<Operation> {
    const index = this.#index;
    const range = (await index.loadClusterIndex(name)).findReplayRange({ seq });
    const then = range && (await this.#replay(index, range)).cluster;
    const operation = then?.finished.find((it) => it.id === id);
    if (!operation) throw new BusError(CHANGED);
    return operation;
  }

  async #replay(index: LogIndex, { start, seqs, verdictSeq }: ReplayRange) {
    const entries: Entry[] = [];
    for await (const entry of this.#entries(index, [verdictSeq, ...seqs])) entries.push(entry);
    const [verdict, ...changes] = entries;
    let cluster = start;
    for (const entry of changes) {
      cluster = index.fleet.clusterAfter(cluster, readEntry(entry), entry.seq);
      if (!cluster) break;
    }
    if (!cluster || !verdict) throw new BusError(CHANGED);
    return { cluster, last: changes.at(-1) ?? verdict, verdict };
  }

  async *#entries(index: LogIndex, seqs: number[]): AsyncGenerator<Entry> {
    for await (const entry of index.entries(seqs)) {
      if (index !== this.#index) throw new BusError(CHANGED);
      yield entry;
    }
  }
}

/** Returns the first `count` sequences that a page may draw on, in its direction. */
async function findSeqs(
  index: LogIndex,
  request: PageRequest,
  count: number,
  toSeq: number,
): Promise<number[]> {
  const { cluster, caller } = request;
  if (cluster !== undefined || !isConfined(caller)) return index.findSeqs(request, count, toSeq, cluster);
  const own = [...index.fleet.clusters.keys()].filter((name) => isInScope(caller, name));
  if (own.length > MAX_MERGED_CLUSTERS) return index.findSeqs(request, count, toSeq, undefined);
  const seqs = (await Promise.all(own.map((name) => index.findSeqs(request, count, toSeq, name)))).flat();
  return seqs.sort((a, b) => ('after' in request ? a - b : b - a)).slice(0, count);
}

/** Returns the clusters that keep only an idempotency record of an operation, and where it ended in each. */
function findRecordOnly(id: string, fleet: Fleet): [cluster: string, seq: number][] {
  const whole = fleet.clustersWithOperation(id);
  const kind = whole[0] && findOperationRecord(whole[0], id)?.kind;
  // Only a command on a host has an operation in several clusters.
  if (kind !== undefined && !Object.hasOwn(HOST_COMMANDS, kind)) return [];
  return [...fleet.clusters.values()].flatMap((cluster) => {
    const seq = whole.includes(cluster) ? undefined : findOperationRecord(cluster, id)?.finishedAtSeq;
    return seq === undefined ? [] : [[cluster.name, seq]];
  });
}
