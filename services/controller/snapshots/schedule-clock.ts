import type { Snapshot, SnapshotStatus } from '../../../shared/contracts/snapshots.ts';
import { takenMs } from '../../../shared/domain/model/snapshot-order.ts';
import {
  ageByDate,
  beginningOf,
  dayAfter,
  isOverdue,
  lateByMs,
  type Milestone,
} from '../../../shared/domain/model/snapshot-schedule.ts';
import type { Cluster } from '../../../shared/domain/model/state.ts';
import type { Clock } from '../../../shared/runtime/clock.ts';

/** When this run of the server began to take a snapshot, or else first heard of something, on the steady clock. */
interface Sighting {
  since: number;
  exact: boolean;
}

/**
 * Tells how old a cluster's snapshots are and when the next is due, by the steady clock wherever this run of the server
 * can. Every method takes the stored snapshots newest first.
 */
export class ScheduleClock {
  readonly #clock: Clock;
  readonly #snapshots = new Map<string, Sighting>();
  #beginning: { id: string; since: number } | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  noteTaken(id: string, startedAt: number): void {
    this.#snapshots.set(id, { since: startedAt, exact: true });
  }

  forgetAllBut(stored: Snapshot[]): void {
    const ids = new Set(stored.map(({ id }) => id));
    for (const id of this.#snapshots.keys()) if (!ids.has(id)) this.#snapshots.delete(id);
  }

  /**
   * What this run did not take has only its date. That is compared with the wall clock each time, so that the age is
   * right again as soon as the clock is. It is never less than the time for which this run has known of it.
   */
  #milestone({ since, exact }: Sighting, dateMs: number): Milestone {
    const byDate = exact ? 0 : ageByDate(dateMs, this.#clock.wall());
    const knownMs = Math.round(this.#clock.now() - since);
    return { dateMs, ageMs: byDate === undefined ? undefined : Math.max(byDate, knownMs) };
  }

  #ofSnapshot(snapshot: Snapshot): Milestone {
    const sighting = this.#snapshots.get(snapshot.id) ?? { since: this.#clock.now(), exact: false };
    this.#snapshots.set(snapshot.id, sighting);
    return this.#milestone(sighting, takenMs(snapshot));
  }

  #ofBeginning(cluster: Cluster): Milestone {
    const { id, dateMs } = beginningOf(cluster);
    if (this.#beginning?.id !== id) this.#beginning = { id, since: this.#clock.now() };
    // A date in the future must not put the first snapshot off, nor bring it forward to a cluster that is still forming.
    const exact = ageByDate(dateMs, this.#clock.wall()) === undefined;
    return this.#milestone({ since: this.#beginning.since, exact }, dateMs);
  }

  /** How long the next scheduled snapshot has been due, which is negative until it is. */
  lateByMs(cluster: Cluster, stored: Snapshot[]): number {
    const last = lastScheduled(cluster, stored);
    return lateByMs(cluster, last ? this.#ofSnapshot(last) : this.#ofBeginning(cluster));
  }

  /** The day under which retention is to count a scheduled snapshot that begins now. */
  day(cluster: Cluster, stored: Snapshot[]): number {
    const last = lastScheduled(cluster, stored);
    return dayAfter(last, last && this.#ofSnapshot(last).ageMs, this.#clock.wall());
  }

  /** A snapshot of any cause puts the warning off, and so does a schedule that has just begun. */
  standing(cluster: Cluster, stored: Snapshot[]): Pick<SnapshotStatus, 'latest' | 'ageMs' | 'overdue'> {
    const latest = stored.find(({ incarnation }) => incarnation === cluster.incarnation);
    const last = latest && this.#ofSnapshot(latest);
    const overdue = (!last || isOverdue(cluster, last)) && isOverdue(cluster, this.#ofBeginning(cluster));
    return { latest, ageMs: last?.ageMs, overdue };
  }
}

const lastScheduled = (cluster: Cluster, stored: Snapshot[]): Snapshot | undefined =>
  stored.find(({ incarnation, cause }) => incarnation === cluster.incarnation && cause === 'schedule');
