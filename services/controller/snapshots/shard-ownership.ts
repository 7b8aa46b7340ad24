import { createHash } from 'node:crypto';
import type { SchedulerHeartbeat } from '../../../shared/contracts/snapshots.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';

/**
 * Divides the clusters among the running schedulers. It needs no lease, since all of them compute the same ranking.
 * While two disagree, a snapshot may be taken twice, and the store keeps one copy.
 */
export class ShardOwnership {
  readonly #self: string;
  readonly #others = new Map<string, { heardAt: number; store: string | undefined }>();
  #able: string[] = [];
  #ownStore: string | undefined;
  #owned = new Map<string, boolean>();

  constructor(self: string) {
    this.#self = self;
  }

  /** Records a heartbeat. Returns whether it is from a new scheduler, which has yet to hear of this one. */
  hear({ keeper, store, leaving }: Omit<SchedulerHeartbeat, 'shelves'>, now: number): boolean {
    if (keeper === this.#self) return false;
    const known = this.#others.has(keeper);
    if (leaving) this.#others.delete(keeper);
    else this.#others.set(keeper, { heardAt: now, store });
    return !known && !leaving;
  }

  /** Forgets silent schedulers. One whose store is unusable gets clusters only if no scheduler has a usable store. */
  review(ownStore: string | undefined, now: number): void {
    for (const [keeper, { heardAt }] of this.#others)
      if (now - heardAt > TIMING.silenceMs) this.#others.delete(keeper);
    const all = [[this.#self, { store: ownStore }] as const, ...this.#others];
    const stocked = all.filter(([, { store }]) => store !== undefined);
    const able = (stocked.length > 0 ? stocked : all).map(([keeper]) => keeper).sort();
    if (able.join() !== this.#able.join()) this.#owned = new Map();
    this.#able = able;
    this.#ownStore = ownStore;
  }

  /** Whether another scheduler keeps its snapshots in a store that this one does not see. */
  get apart(): boolean {
    return [...this.#others.values()].some(({ store }) => store !== undefined && store !== this.#ownStore);
  }

  /** Uses rendezvous hashing, so that a scheduler that comes or goes moves only its own share. */
  owns(cluster: string): boolean {
    let owned = this.#owned.get(cluster);
    if (owned === undefined) {
      const rank = (keeper: string) => createHash('sha256').update(`${keeper} ${cluster}`).digest('hex');
      const own = rank(this.#self);
      owned = this.#able.includes(this.#self) && this.#able.every((keeper) => rank(keeper) <= own);
      this.#owned.set(cluster, owned);
    }
    return owned;
  }
}
