import { createHash } from 'node:crypto';
import {
  DEFAULT_SCHEDULE,
  type Schedule,
  type ScheduleChange,
  type Snapshot,
} from '../../contracts/snapshots.ts';
import { TIMING } from '../../contracts/timing.ts';
import { takenFrom, takenMs } from './snapshot-order.ts';
import { allOperations, type Cluster } from './state.ts';

const MINUTE_MS = 60_000;
const DAY_MS = 24 * 60 * MINUTE_MS;
/**
 * No snapshot is scheduled this soon after the last one or after the schedule starts, or half an interval if that is
 * less.
 */
const SETTLING_MS = 10 * MINUTE_MS;
/** The kinds of operation that restart the schedule. */
const SCHEDULE_STARTS = ['form', 'restore', 'recover', 'adopt', 'snapshot-schedule'];

export const snapshotSchedule = ({ spec }: Cluster): Schedule => spec.snapshots ?? DEFAULT_SCHEDULE;

/**
 * A point in time from which the schedule counts. Its age is undefined if only its date is known, and that is wrong.
 */
export interface Milestone {
  dateMs: number;
  ageMs: number | undefined;
}

/** Returns the age of a date, or undefined if the date lies in the future. */
export const ageByDate = (dateMs: number, wall: Date): number | undefined =>
  dateMs > wall.getTime() + TIMING.clockOffsetMs ? undefined : Math.max(0, wall.getTime() - dateMs);

/**
 * Returns the first scheduled time that is not too soon after `afterMs`. A hash of the cluster's name sets the offset
 * within the interval, which spreads the clusters out.
 */
export function nextScheduledMs(name: string, everyMs: number, afterMs: number): number {
  if (everyMs === 0) return Infinity;
  const phaseMs = createHash('sha256').update(name).digest().readUIntBE(0, 6) % everyMs;
  const earliestMs = afterMs + Math.min(SETTLING_MS, everyMs / 2);
  return Math.ceil((earliestMs - phaseMs) / everyMs) * everyMs + phaseMs;
}

/** The operation from which the schedule counts until it has taken a snapshot. */
export function scheduleStart(cluster: Cluster): { id: string; dateMs: number } {
  const operations = allOperations(cluster);
  const beginning = operations.filter(({ kind }) => SCHEDULE_STARTS.includes(kind)).at(-1) ?? operations[0];
  return { id: beginning?.id ?? '', dateMs: beginning ? Date.parse(beginning.startedAt) : 0 };
}

/**
 * Returns how long the next snapshot has been due, which is negative until it is due. The date of `last` only gives its
 * offset within the interval, and the elapsed time comes from its age. If the age is unknown, a snapshot is due at
 * once.
 */
export function lateByMs(cluster: Cluster, last: Milestone): number {
  const { everyMs } = snapshotSchedule(cluster);
  if (cluster.destroyed || !cluster.bootstrap || everyMs === 0) return -Infinity;
  const waitMs = nextScheduledMs(cluster.name, everyMs, last.dateMs) - last.dateMs;
  return (last.ageMs ?? Number.MAX_SAFE_INTEGER) - waitMs;
}

/** Whether a late snapshot deserves a warning. It may have to queue behind other clusters, and takes time itself. */
export const isOverdue = (cluster: Cluster, last: Milestone): boolean =>
  lateByMs(cluster, last) > Math.min(snapshotSchedule(cluster).everyMs, 15 * MINUTE_MS) + TIMING.silenceMs;

const utcDay = (ms: number): number => Math.floor(ms / DAY_MS);
const snapshotDay = (snapshot: Snapshot): number => snapshot.day ?? utcDay(takenMs(snapshot));

/**
 * Returns the day number of a scheduled snapshot that follows `last` by `ageMs`. With a correct clock, it is the UTC
 * day.
 */
export const dayAfter = (last: Snapshot | undefined, ageMs: number | undefined, wall: Date): number =>
  last
    ? snapshotDay(last) + utcDay(takenMs(last) + (ageMs ?? 0)) - utcDay(takenMs(last))
    : utcDay(wall.getTime());

/**
 * Returns the snapshots that retention deletes, which are only ever scheduled ones of the current incarnation.
 * Retention keeps the newest `keep`, then the last snapshot of each of `keepDaily` earlier UTC days that have one, and
 * all that are `needed`.
 */
export function selectExpired(
  snapshots: Snapshot[],
  { keep, keepDaily }: Schedule,
  present: { incarnation: string; needed: string[] },
): Snapshot[] {
  const scheduled = takenFrom(present.incarnation, snapshots).filter(({ cause }) => cause === 'schedule');
  const days = scheduled.map(snapshotDay);
  const older = scheduled.slice(Math.max(1, keep));
  const lastOfDay = new Set(scheduled.filter((_, index) => days[index] !== days[index - 1]));
  const dailies = older.filter((one) => lastOfDay.has(one)).slice(0, keepDaily);
  return older.filter((one) => !dailies.includes(one) && !present.needed.includes(one.id));
}

/** The id begins with the time, for people who list the files. */
export const snapshotId = (wall: Date, randomId: string): string =>
  `${wall.toISOString().replace(/[-:]|\.\d+/g, '')}-${randomId.slice(-6)}`;

export const changeSchedule = (from: Schedule = DEFAULT_SCHEDULE, change: ScheduleChange = {}): Schedule => ({
  everyMs: change.everyMs ?? from.everyMs,
  keep: change.keep ?? from.keep,
  keepDaily: change.keepDaily ?? from.keepDaily,
});
