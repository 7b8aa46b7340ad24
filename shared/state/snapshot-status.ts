import type { Bulletin, Shelf } from '../contracts/snapshots.ts';
import { TIMING } from '../contracts/timing.ts';

/** Long enough for another keeper to notice the silence and take over. */
const BELIEVED_MS = 2 * TIMING.silenceMs;

interface Speaker {
  heardAt: number;
  number: number;
}

/** An age that has only grown is no news. */
const gistOf = (shelf: Shelf | undefined): string => JSON.stringify({ ...shelf, ageMs: undefined });

/** The latest shelf of each cluster. One holds for as long as its keeper is heard, so it need not be repeated often. */
export class Shelves {
  readonly #keepers = new Map<string, Speaker>();
  readonly #shelves = new Map<string, { shelf: Shelf; by: Speaker; heardAt: number }>();

  /** Gives the clusters of which it says something new. */
  record({ keeper, number, shelves }: Bulletin, now: number): string[] {
    const by = this.#keepers.get(keeper) ?? { heardAt: now, number: -1 };
    if (number <= by.number) return [];
    const news = shelves.filter((shelf) => gistOf(shelf) !== gistOf(this.of(shelf.cluster, now)));
    this.#keepers.set(keeper, Object.assign(by, { heardAt: now, number }));
    for (const shelf of shelves) this.#shelves.set(shelf.cluster, { shelf, by, heardAt: now });
    return news.map(({ cluster }) => cluster);
  }

  of(cluster: string, now: number): Shelf | undefined {
    const held = this.#shelves.get(cluster);
    if (!held || now - held.by.heardAt >= BELIEVED_MS) return undefined;
    const { shelf, heardAt } = held;
    return shelf.ageMs === undefined ? shelf : { ...shelf, ageMs: shelf.ageMs + now - heardAt };
  }
}
