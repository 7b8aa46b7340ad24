import { createHash } from 'node:crypto';
import type { SchedulerHeartbeat } from '../../../shared/contracts/snapshots.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';

/**
 * Divides the clusters among the running schedulers. It needs no lease, since all of them compute the same ranking.
 * While two disagree, a snapshot may be taken twice, and the store keeps one copy.
 */
export class ShardOwnership {
  readonly self: string;
  readonly #others = new Map<string, { heardAt: number; store: string | undefined }>();
  #eligible: string[] = [];
  #ownStore: string | undefined;
  #owners = new Map<string, string>();

  constructor(self: string) {
    this.self = self;
  }

  /** Records a heartbeat. Returns whether it is from a new scheduler, which has yet to hear of this one. */
  recordHeartbeat(
    { keeper: scheduler, store, leaving }: Omit<SchedulerHeartbeat, 'shelves'>,
    now: number,
  ): boolean {
    if (scheduler === this.self) return false;
    const known = this.#others.has(scheduler);
    if (leaving) this.#others.delete(scheduler);
    else this.#others.set(scheduler, { heardAt: now, store });
    return !known && !leaving;
  }

  /** Forgets silent schedulers. One whose store is unusable gets clusters only if no scheduler has a usable store. */
  review(ownStore: string | undefined, now: number): void {
    for (const [scheduler, { heardAt }] of this.#others)
      if (now - heardAt > TIMING.silenceMs) this.#others.delete(scheduler);
    const all = [[this.self, { store: ownStore }] as const, ...this.#others];
    const withStore = all.filter(([, { store }]) => store !== undefined);
    const eligible = (withStore.length > 0 ? withStore : all).map(([scheduler]) => scheduler).sort();
    if (eligible.join() !== this.#eligible.join()) this.#owners = new Map();
    this.#eligible = eligible;
    this.#ownStore = ownStore;
  }

  /** Whether another scheduler keeps its snapshots in a store that this one does not see. */
  get storesDiffer(): boolean {
    return [...this.#others.values()].some(({ store }) => store !== undefined && store !== this.#ownStore);
  }

  get others(): string[] {
    return [...this.#others.keys()];
  }

  /** Uses rendezvous hashing, so that a scheduler that comes or goes moves only its own share. */
  ownerOf(cluster: string): string {
    const rank = (scheduler: string) => createHash('sha256').update(`${scheduler} ${cluster}`).digest('hex');
    return this.#eligible.reduce(
      (best, it) => (rank(it) > rank(best) ? it : best),
      this.#eligible[0] ?? this.self,
    );
  }

  owns(cluster: string): boolean {
    const owner = this.#owners.get(cluster) ?? this.ownerOf(cluster);
    this.#owners.set(cluster, owner);
    return owner === this.self;
  }
}
