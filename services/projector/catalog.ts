import type { Entry } from '../../shared/contracts/log.ts';
import type { Change, Fleet } from '../../shared/domain/fleet.ts';
import type { Cluster } from '../../shared/domain/state.ts';

/** A past view folds at most this many entries, however long the log. States share most of their memory. */
const CHECKPOINT_EVERY = 100;
/** Followers of the log all want its last few entries, and get them without a request each. */
const ENTRIES_KEPT = 128;
/** How far apart an event and its copy may lie and still be told for one, as in `quorate events`. */
const IDS_REMEMBERED = 10_000;

/** What every entry has that the fold did not call junk. */
interface Head {
  id: string;
  at: string;
}

/** How many values of an ascending list are at most `limit`. */
export function countUpTo(ascending: number[], limit: number): number {
  let [low, high] = [0, ascending.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((ascending[middle] ?? Infinity) <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** What to fold to get a cluster as it was. */
export interface Recipe {
  start: Cluster | undefined;
  seqs: number[];
  /** The entry that gave it the health that it then had. */
  verdictSeq: number;
}

/** Where in the log the clusters of one name have their entries. */
class Trail {
  /** All that are about this name. */
  readonly seqs: number[] = [];
  /** Those that changed the cluster, and when. */
  readonly #changes: number[] = [];
  readonly #timesMs: number[] = [];
  readonly #verdicts: number[] = [];
  readonly #checkpoints: (Cluster | undefined)[] = [];
  #latest: Cluster | undefined;

  /**
   * A host's clock may be anywhere, so its events are timed between the decisions around them. That keeps
   * times in the order of the log.
   */
  noteChange(seq: number, atMs: number, cluster: Cluster): void {
    const times = this.#timesMs;
    if (cluster.decisions !== this.#latest?.decisions) times.fill(atMs, countUpTo(times, atMs));
    times.push(Math.max(atMs, times.at(-1) ?? atMs));
    if (this.#changes.length % CHECKPOINT_EVERY === 0) this.#checkpoints.push(this.#latest);
    if (cluster.health !== this.#latest?.health) this.#verdicts.push(seq);
    this.#changes.push(seq);
    this.#latest = cluster;
  }

  get began(): { seq: number; atMs: number } | undefined {
    const [seq, atMs] = [this.#changes[0], this.#timesMs[0]];
    return seq === undefined || atMs === undefined ? undefined : { seq, atMs };
  }

  /** Undefined if the cluster had not begun by then. */
  recipeFor(point: { seq: number } | { atMs: number }): Recipe | undefined {
    const count = 'seq' in point ? countUpTo(this.#changes, point.seq) : countUpTo(this.#timesMs, point.atMs);
    const verdictSeq = this.#verdicts[countUpTo(this.#verdicts, this.#changes[count - 1] ?? 0) - 1];
    if (verdictSeq === undefined) return undefined;
    const checkpoint = Math.floor((count - 1) / CHECKPOINT_EVERY);
    const seqs = this.#changes.slice(checkpoint * CHECKPOINT_EVERY, count);
    return { start: this.#checkpoints[checkpoint], seqs, verdictSeq };
  }
}

/** An index of the log, so that any part of it can be fetched without reading the rest. It leaves out junk and copies. */
export class Catalog {
  readonly seqs: number[] = [];
  readonly trails = new Map<string, Trail>();
  readonly recent = new Map<number, Entry>();
  readonly #ids = new Set<string>();

  /** Call this with each entry, as soon as `fleet` has applied it. */
  note(change: Change, entry: Entry, fleet: Fleet): void {
    if (change.kind === 'junk') return;
    const { seq, subject } = entry;
    const { id, at }: Head = JSON.parse(entry.body);
    if (change.kind === 'stale' && this.#ids.has(id)) return;
    this.seqs.push(seq);
    this.#ids.add(id);
    this.recent.set(seq, entry);
    dropOldest(this.#ids, IDS_REMEMBERED);
    dropOldest(this.recent, ENTRIES_KEPT);

    const [, , about, name] = subject.split('.');
    if (name === undefined || (about !== 'cluster' && about !== 'member')) return;
    const trail = this.trails.get(name) ?? new Trail();
    this.trails.set(name, trail);
    trail.seqs.push(seq);
    const cluster = fleet.clusters.get(name);
    if (cluster?.seq === seq) trail.noteChange(seq, Date.parse(at), cluster);
  }
}

/** Trims in bulk, since a collection is slow to find its first key after many have been deleted one by one. */
function dropOldest<K>(collection: Set<K> | Map<K, unknown>, kept: number): void {
  if (collection.size < 2 * kept) return;
  for (const key of [...collection.keys()].slice(0, -kept)) collection.delete(key);
}
