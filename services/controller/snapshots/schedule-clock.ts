import type { Snapshot, SnapshotStatus } from '../../../shared/contracts/snapshots.ts';
import { takenMs } from '../../../shared/domain/model/snapshot-order.ts';
import {
  ageByDate,
  dayAfter,
  isOverdue,
  lateByMs,
  type Milestone,
  scheduleStart,
} from '../../../shared/domain/model/snapshot-schedule.ts';
import type { Cluster } from '../../../shared/domain/model/state.ts';
import type { Clock } from '../../../shared/runtime/clock.ts';

/** A time on the monotonic clock: when this process began a snapshot (`exact`), or else first learned of something. */
interface FirstSeen {
  since: number;
  exact: boolean;
}

/**
 * Tells how old a cluster's snapshots are and when the next is due, using the monotonic clock wherever it can. Every
 * method takes the stored snapshots newest first.
 */
export class ScheduleClock {
  readonly #clock: Clock;
  readonly #snapshots = new Map<string, FirstSeen>();
  #beginning: { id: string; since: number } | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  recordTaken(id: string, startedAt: number): void {
    this.#snapshots.set(id, { since: startedAt, exact: true });
  }

  forgetAllBut(stored: Snapshot[]): void {
    const ids = new Set(stored.map(({ id }) => id));
    for (const id of this.#snapshots.keys()) if (!ids.has(id)) this.#snapshots.delete(id);
  }

  /**
   * Unless the time is exact, the age comes from the date. That is compared with the wall clock on each call, so the
   * age is right again as soon as the clock is. The age is never less than the time since this process learned of it.
   */
  #milestone({ since, exact }: FirstSeen, dateMs: number): Milestone {
    const byDate = exact ? 0 : ageByDate(dateMs, this.#clock.wall());
    const knownMs = Math.round(this.#clock.now() - since);
    return { dateMs, ageMs: byDate === undefined ? undefined : Math.max(byDate, knownMs) };
  }

  #snapshotMilestone(snapshot: Snapshot): Milestone {
    const firstSeen = this.#snapshots.get(snapshot.id) ?? { since: this.#clock.now(), exact: false };
    this.#snapshots.set(snapshot.id, firstSeen);
    return this.#milestone(firstSeen, takenMs(snapshot));
  }

  #beginningMilestone(cluster: Cluster): Milestone {
    const { id, dateMs } = scheduleStart(cluster);
    if (this.#beginning?.id !== id) this.#beginning = { id, since: this.#clock.now() };
    // A date in the future must neither delay the first snapshot nor make it due while the cluster is forming.
    const exact = ageByDate(dateMs, this.#clock.wall()) === undefined;
    return this.#milestone({ since: this.#beginning.since, exact }, dateMs);
  }

  /** Returns how long the next scheduled snapshot has been due. The result is negative until it is due. */
  lateByMs(cluster: Cluster, stored: Snapshot[]): number {
    const last = lastScheduled(cluster, stored);
    return lateByMs(cluster, last ? this.#snapshotMilestone(last) : this.#beginningMilestone(cluster));
  }

  /** Returns the day under which retention counts a scheduled snapshot that begins at this moment. */
  day(cluster: Cluster, stored: Snapshot[]): number {
    const last = lastScheduled(cluster, stored);
    return dayAfter(last, last && this.#snapshotMilestone(last).ageMs, this.#clock.wall());
  }

  /** Returns the latest snapshot and its age. None is overdue soon after a snapshot of any cause or a new schedule. */
  freshness(cluster: Cluster, stored: Snapshot[]): Pick<SnapshotStatus, 'latest' | 'ageMs' | 'overdue'> {
    const latest = stored.find(({ incarnation }) => incarnation === cluster.incarnation);
    const last = latest && this.#snapshotMilestone(latest);
    const overdue =
      (!last || isOverdue(cluster, last)) && isOverdue(cluster, this.#beginningMilestone(cluster));
    return { latest, ageMs: last?.ageMs, overdue };
  }
}

const lastScheduled = (cluster: Cluster, stored: Snapshot[]): Snapshot | undefined =>
  stored.find(({ incarnation, cause }) => incarnation === cluster.incarnation && cause === 'schedule');
