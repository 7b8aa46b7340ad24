import { countUpTo } from '../../runtime/sorted.ts';

/** How far apart an event and its copy may lie and still be told for one. */
const IDS_REMEMBERED = 10_000;

export interface SavedSkippedEntries {
  edges: number[];
  ids: string[];
  olderIds: string[];
}

/** The entries of the log that tell of nothing that happened: junk, copies of other entries, and gaps. */
export class SkippedEntries {
  /** Where each run of them starts, and the entry after its end. */
  readonly #edges: number[];
  // Two sets take turns, since one is slow to find its first key after many have been deleted.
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

  /** In the order of the log. */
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
