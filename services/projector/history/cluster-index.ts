import { type Entry, readEntry, timeOf } from '../../../shared/contracts/log.ts';
import type { Fleet } from '../../../shared/domain/model/fleet.ts';
import type { Cluster } from '../../../shared/domain/model/state.ts';
import { countUpTo } from '../../../shared/runtime/sorted.ts';
import { type Stamp, timesInOrder } from './times.ts';

/** A past state is folded from at most this many entries. States share most of their memory. */
const WAYPOINT_EVERY = 100;

/** What to fold to get a cluster as it was. */
export interface ReplayRange {
  start: Cluster | undefined;
  seqs: number[];
  /** The entry that gave it the health that it then had. */
  verdictSeq: number;
}

/** Where in the log the clusters of one name have their entries. It leaves out junk and copies. */
export class ClusterIndex {
  /** All that are about this name. */
  readonly seqs: number[] = [];
  /** It has been given all of those up to this entry. */
  readToSeq = 0;
  /** Those that changed the cluster, and when. */
  readonly #changes: number[] = [];
  readonly #stamps: Stamp[] = [];
  #timesMs: number[] = [];
  readonly #verdicts: number[] = [];
  readonly #waypoints: (Cluster | undefined)[] = [];
  #latest: Cluster | undefined;

  /** Call this with each of its entries in turn, any time after `fleet` has applied it. */
  extend(entry: Entry, fleet: Fleet): void {
    const { seq } = entry;
    this.readToSeq = seq;
    if (fleet.hasDiscarded(seq)) return;
    this.seqs.push(seq);
    const cluster = fleet.clusterAfter(this.#latest, readEntry(entry), seq);
    if (cluster?.seq === seq) this.#noteChange(seq, Date.parse(timeOf(entry)), cluster);
  }

  #noteChange(seq: number, atMs: number, cluster: Cluster): void {
    this.#stamps.push({ atMs, isDecision: cluster.decisions !== this.#latest?.decisions });
    if (this.#changes.length % WAYPOINT_EVERY === 0) this.#waypoints.push(this.#latest);
    if (cluster.health !== this.#latest?.health) this.#verdicts.push(seq);
    this.#changes.push(seq);
    this.#latest = cluster;
  }

  #times(nowMs: number): number[] {
    if (this.#timesMs.length < this.#stamps.length) this.#timesMs = timesInOrder(this.#stamps, nowMs);
    return this.#timesMs;
  }

  began(nowMs: number): { seq: number; atMs: number } | undefined {
    const [seq, atMs] = [this.#changes[0], this.#times(nowMs)[0]];
    return seq === undefined || atMs === undefined ? undefined : { seq, atMs };
  }

  /** Undefined if the cluster had not begun by then. */
  recipeFor(point: { seq: number } | { atMs: number; nowMs: number }): ReplayRange | undefined {
    const count =
      'seq' in point ? countUpTo(this.#changes, point.seq) : countUpTo(this.#times(point.nowMs), point.atMs);
    const verdictSeq = this.#verdicts[countUpTo(this.#verdicts, this.#changes[count - 1] ?? 0) - 1];
    if (verdictSeq === undefined) return undefined;
    const waypoint = Math.floor((count - 1) / WAYPOINT_EVERY);
    const seqs = this.#changes.slice(waypoint * WAYPOINT_EVERY, count);
    return { start: this.#waypoints[waypoint], seqs, verdictSeq };
  }
}
