import type { SchedulerHeartbeat, SnapshotStatus } from '../contracts/snapshots.ts';
import { TIMING } from '../contracts/timing.ts';

/** A silent scheduler's statuses stay valid long enough for another scheduler to notice and take over. */
const BELIEVED_MS = 2 * TIMING.silenceMs;

interface Speaker {
  heardAt: number;
  number: number;
}

/** Leaves out `ageMs`, so that the mere passing of time does not count as a change. */
const gistOf = (status: SnapshotStatus | undefined): string =>
  JSON.stringify({ ...status, ageMs: undefined });

/** Each cluster's latest snapshot status. It stays valid while its scheduler is alive, so it is rarely resent. */
export class SnapshotStatusCache {
  readonly #keepers = new Map<string, Speaker>();
  readonly #shelves = new Map<string, { shelf: SnapshotStatus; by: Speaker; heardAt: number }>();

  /** Records a heartbeat, and returns the clusters whose status has changed. */
  record({ keeper, number, shelves }: SchedulerHeartbeat, now: number): string[] {
    const by = this.#keepers.get(keeper) ?? { heardAt: now, number: -1 };
    if (number <= by.number) return [];
    const news = shelves.filter((status) => gistOf(status) !== gistOf(this.of(status.cluster, now)));
    this.#keepers.set(keeper, Object.assign(by, { heardAt: now, number }));
    for (const status of shelves) this.#shelves.set(status.cluster, { shelf: status, by, heardAt: now });
    return news.map(({ cluster }) => cluster);
  }

  of(cluster: string, now: number): SnapshotStatus | undefined {
    const held = this.#shelves.get(cluster);
    if (!held || now - held.by.heardAt >= BELIEVED_MS) return undefined;
    const { shelf: status, heardAt } = held;
    return status.ageMs === undefined ? status : { ...status, ageMs: status.ageMs + now - heardAt };
  }
}
