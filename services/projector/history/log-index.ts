import { BusError, type EventLog } from '../../../shared/bus/bus.ts';
import { scan } from '../../../shared/bus/scan.ts';
import type { Entry } from '../../../shared/contracts/log.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import type { Fleet } from '../../../shared/domain/model/fleet.ts';
import { KeyedMutex } from '../../../shared/runtime/keyed-mutex.ts';
import { countUpTo } from '../../../shared/runtime/sorted.ts';
import { ClusterIndex } from './cluster-index.ts';
import { RecentEntries } from './recent-entries.ts';

/** Indexes are kept for this many of the most recently queried clusters. */
const MAX_CLUSTER_INDEXES = 32;
/** How many entries are requested from the bus at a time. Readers alternate, with one batch each. */
const BATCH = 32;

export type Range = { after: number } | { before: number };

/**
 * Finds and fetches the entries that one fleet was folded from, without invalid and duplicate ones. An index of the
 * whole log would grow with it, so each cluster's index is built only when it is first needed.
 */
export class LogIndex {
  readonly fleet: Fleet;
  readonly recent = new RecentEntries();
  readonly #log: EventLog;
  readonly #signal: AbortSignal;
  readonly #clusterIndexes = new Map<string, ClusterIndex>();
  readonly #mutex = new KeyedMutex();

  constructor(log: EventLog, fleet: Fleet, signal: AbortSignal) {
    this.#log = log;
    this.fleet = fleet;
    this.#signal = signal;
  }

  /** Returns a cluster's index, extended at least to the fleet's current sequence. */
  async loadClusterIndex(cluster: string): Promise<ClusterIndex> {
    const toSeq = this.fleet.seq;
    const clusterIndex = this.#clusterIndexes.get(cluster) ?? new ClusterIndex();
    this.#clusterIndexes.delete(cluster);
    this.#clusterIndexes.set(cluster, clusterIndex);
    for (const name of [...this.#clusterIndexes.keys()].slice(0, -MAX_CLUSTER_INDEXES))
      this.#clusterIndexes.delete(name);
    await this.#mutex.run(`trail ${cluster}`, async () => {
      const cached = this.recent.clusterEntries(cluster, clusterIndex.readToSeq, toSeq);
      const span = { fromSeq: clusterIndex.readToSeq + 1, toSeq };
      const batches = cached
        ? [cached]
        : scan(this.#log, subjects.clusterEventFilters(cluster), span, this.#signal);
      for await (const entries of batches)
        for (const entry of entries) clusterIndex.extend(entry, this.fleet);
      clusterIndex.readToSeq = Math.max(clusterIndex.readToSeq, toSeq);
    });
    return clusterIndex;
  }

  /** Returns the first `count` sequences of a range, in its direction, up to `toSeq` and optionally for one cluster. */
  async findSeqs(range: Range, count: number, toSeq: number, cluster: string | undefined): Promise<number[]> {
    const [afterSeq, lastSeq] =
      'after' in range ? [range.after, toSeq] : [0, Math.min(toSeq, range.before - 1)];
    if (cluster === undefined) {
      const seqs: number[] = [];
      const [firstSeq, step] = 'after' in range ? [afterSeq + 1, 1] : [lastSeq, -1];
      for (let seq = firstSeq; seq > afterSeq && seq <= lastSeq && seqs.length < count; seq += step)
        if (!this.fleet.isSkipped(seq)) seqs.push(seq);
      return seqs;
    }
    const cached = this.recent.clusterEntries(cluster, afterSeq, lastSeq);
    const all =
      cached?.map(({ seq }) => seq).filter((seq) => !this.fleet.isSkipped(seq)) ??
      (await this.loadClusterIndex(cluster)).seqs;
    const [start, end] = [countUpTo(all, afterSeq), countUpTo(all, lastSeq)];
    return 'after' in range
      ? all.slice(start, Math.min(end, start + count))
      : all.slice(Math.max(start, end - count), end).reverse();
  }

  async *entries(seqs: number[]): AsyncGenerator<Entry> {
    for (let from = 0; from < seqs.length; from += BATCH) {
      const batch = seqs.slice(from, from + BATCH);
      const get = () => Promise.all(batch.map((seq) => this.recent.get(seq) ?? this.#log.get({ seq })));
      const cached = batch.every((seq) => this.recent.get(seq));
      for (const entry of await (cached ? get() : this.#mutex.run('entries', get))) {
        if (!entry) throw new BusError('the event log has lost entries');
        yield entry;
      }
    }
  }
}
