import { countUpTo } from '../../runtime/sorted.ts';

/** A duplicate is recognised if at most this many events lie between it and the original. */
const IDS_REMEMBERED = 10_000;

export interface SavedSkippedEntries {
  edges: number[];
  ids: string[];
  olderIds: string[];
}

/** The sequence numbers in the log that record nothing: junk, duplicates and gaps. */
export class SkippedEntries {
  /** For each range of skipped entries, its first sequence number and the one after its last. */
  readonly #edges: number[];
  // Old ids are dropped a whole set at a time, because a set is slow to find its first key after many deletions.
  #ids: Set<string>;
  #olderIds: Set<string>;

  constructor(saved?: SavedSkippedEntries) {
    this.#edges = [...(saved?.edges ?? [])];
    this.#ids = new Set(saved?.ids);
    this.#olderIds = new Set(saved?.olderIds);
  }

  has(seq: number): boolean {
    return countUpTo(this.#edges, seq) % 2 === 1;
  }

  /** Adds a range. Ranges must be added in the order of the log. */
  add(fromSeq: number, toSeq = fromSeq): void {
    if (this.#edges.at(-1) === fromSeq) this.#edges.pop();
    else this.#edges.push(fromSeq);
    this.#edges.push(toSeq + 1);
  }

  hasSeen(id: string): boolean {
    return this.#ids.has(id) || this.#olderIds.has(id);
  }

  see(id: string): void {
    if (this.#ids.size >= IDS_REMEMBERED) [this.#olderIds, this.#ids] = [this.#ids, new Set()];
    this.#ids.add(id);
  }

  save(): SavedSkippedEntries {
    return { edges: [...this.#edges], ids: [...this.#ids], olderIds: [...this.#olderIds] };
  }
}
