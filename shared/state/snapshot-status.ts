import type { SchedulerHeartbeat, SnapshotStatus } from '../contracts/snapshots.ts';
import { TIMING } from '../contracts/timing.ts';

/** A silent scheduler's statuses stay valid long enough for another scheduler to notice and take over. */
const VALID_MS = 2 * TIMING.silenceMs;

interface Publisher {
  heardAt: number;
  number: number;
}

/** Leaves out `ageMs`, so that the mere passing of time does not count as a change. */
const comparisonKey = (status: SnapshotStatus | undefined): string =>
  JSON.stringify({ ...status, ageMs: undefined });

/** Each cluster's latest snapshot status. It stays valid while its scheduler is alive, so it is rarely resent. */
export class SnapshotStatusCache {
  readonly #schedulers = new Map<string, Publisher>();
  readonly #statuses = new Map<string, { status: SnapshotStatus; by: Publisher; heardAt: number }>();

  /** Records a heartbeat, and returns the clusters whose status has changed. */
  record({ keeper: scheduler, number, shelves: statuses }: SchedulerHeartbeat, now: number): string[] {
    const by = this.#schedulers.get(scheduler) ?? { heardAt: now, number: -1 };
    if (number <= by.number) return [];
    const news = statuses.filter(
      (status) => comparisonKey(status) !== comparisonKey(this.get(status.cluster, now)),
    );
    this.#schedulers.set(scheduler, Object.assign(by, { heardAt: now, number }));
    for (const status of statuses) this.#statuses.set(status.cluster, { status, by, heardAt: now });
    return news.map(({ cluster }) => cluster);
  }

  get(cluster: string, now: number): SnapshotStatus | undefined {
    const held = this.#statuses.get(cluster);
    if (!held || now - held.by.heardAt >= VALID_MS) return undefined;
    const { status, heardAt } = held;
    return status.ageMs === undefined ? status : { ...status, ageMs: status.ageMs + now - heardAt };
  }
}
