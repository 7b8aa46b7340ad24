import { type Entry, entryTime, readEntry } from '../../../shared/contracts/log.ts';
import type { Fleet } from '../../../shared/domain/model/fleet.ts';
import type { Cluster } from '../../../shared/domain/model/state.ts';
import { countUpTo } from '../../../shared/runtime/sorted.ts';
import { type Stamp, timesInOrder } from './times.ts';

/** The state is cached at this interval, so a replay folds at most this many entries. States share most memory. */
const CACHE_STATE_EVERY = 100;

/** The cached state to start from and the entries to fold, to rebuild a cluster as it was. */
export interface ReplayRange {
  start: Cluster | undefined;
  seqs: number[];
  /** The entry that set the health which the cluster had at that point. */
  verdictSeq: number;
}

/** Indexes the log entries of all clusters that have had one name. It leaves out invalid and duplicate entries. */
export class ClusterIndex {
  /** The sequences of all entries about this name. */
  readonly seqs: number[] = [];
  /** The index is complete up to this sequence. */
  readToSeq = 0;
  /** The sequences of the entries that changed the cluster. `#stamps` holds their times. */
  readonly #changes: number[] = [];
  readonly #stamps: Stamp[] = [];
  #timesMs: number[] = [];
  readonly #healthChanges: number[] = [];
  readonly #cachedStates: (Cluster | undefined)[] = [];
  #latest: Cluster | undefined;

  /** Adds an entry. Call this with each of the cluster's entries in order, after `fleet` has applied it. */
  extend(entry: Entry, fleet: Fleet): void {
    const { seq } = entry;
    this.readToSeq = seq;
    if (fleet.isSkipped(seq)) return;
    this.seqs.push(seq);
    const cluster = fleet.clusterAfter(this.#latest, readEntry(entry), seq);
    if (cluster?.seq === seq) this.#noteChange(seq, Date.parse(entryTime(entry)), cluster);
  }

  #noteChange(seq: number, atMs: number, cluster: Cluster): void {
    this.#stamps.push({ atMs, isDecision: cluster.decisions !== this.#latest?.decisions });
    if (this.#changes.length % CACHE_STATE_EVERY === 0) this.#cachedStates.push(this.#latest);
    if (cluster.health !== this.#latest?.health) this.#healthChanges.push(seq);
    this.#changes.push(seq);
    this.#latest = cluster;
  }

  #times(nowMs: number): number[] {
    if (this.#timesMs.length < this.#stamps.length) this.#timesMs = timesInOrder(this.#stamps, nowMs);
    return this.#timesMs;
  }

  firstChange(nowMs: number): { seq: number; atMs: number } | undefined {
    const [seq, atMs] = [this.#changes[0], this.#times(nowMs)[0]];
    return seq === undefined || atMs === undefined ? undefined : { seq, atMs };
  }

  /** Returns what to replay to reach a sequence or a time, or undefined if the cluster did not exist by then. */
  findReplayRange(point: { seq: number } | { atMs: number; nowMs: number }): ReplayRange | undefined {
    const count =
      'seq' in point ? countUpTo(this.#changes, point.seq) : countUpTo(this.#times(point.nowMs), point.atMs);
    const verdictSeq = this.#healthChanges[countUpTo(this.#healthChanges, this.#changes[count - 1] ?? 0) - 1];
    if (verdictSeq === undefined) return undefined;
    const cachedIndex = Math.floor((count - 1) / CACHE_STATE_EVERY);
    const seqs = this.#changes.slice(cachedIndex * CACHE_STATE_EVERY, count);
    return { start: this.#cachedStates[cachedIndex], seqs, verdictSeq };
  }
}
