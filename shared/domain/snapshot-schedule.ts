import { createHash } from 'node:crypto';
import { DEFAULT_SCHEDULE, type Schedule, type Snapshot } from '../contracts/snapshots.ts';
import { TIMING } from '../contracts/timing.ts';
import { type Cluster, operationsOf } from './state.ts';

const MINUTE_MS = 60_000;
/** A cluster that has just been formed or restored is left to settle for this long, or for half an interval. */
const SETTLING_MS = 10 * MINUTE_MS;
/** The operations from which a schedule counts anew. */
const BEGINNINGS = ['form', 'restore', 'recover', 'adopt', 'snapshot-schedule'];

export const scheduleOf = ({ spec }: Cluster): Schedule => spec.snapshots ?? DEFAULT_SCHEDULE;

export const takenMs = ({ takenAt }: Snapshot): number => Date.parse(takenAt);

export const newestFirst = (snapshots: Snapshot[]): Snapshot[] =>
  [...snapshots].sort((a, b) => takenMs(b) - takenMs(a) || (a.id < b.id ? 1 : -1));

/** One that a wrong clock has dated ahead must not pass for the newest until that date comes. */
const isPast = (snapshot: Snapshot, nowMs: number): boolean =>
  takenMs(snapshot) <= nowMs + TIMING.clockOffsetMs;

/** Those that were taken from this incarnation of a cluster, newest first. */
export const takenFrom = (incarnation: string, snapshots: Snapshot[], nowMs: number): Snapshot[] =>
  newestFirst(snapshots.filter((one) => one.incarnation === incarnation && isPast(one, nowMs)));

/** The first of a cluster's turns that is not too soon after `afterMs`. Its name sets where in the interval they lie. */
export function turnAfter(name: string, everyMs: number, afterMs: number): number {
  if (everyMs === 0) return Infinity;
  const phaseMs = createHash('sha256').update(name).digest().readUIntBE(0, 6) % everyMs;
  const earliestMs = afterMs + Math.min(SETTLING_MS, everyMs / 2);
  return Math.ceil((earliestMs - phaseMs) / everyMs) * everyMs + phaseMs;
}

function begunMs(cluster: Cluster): number {
  const operations = operationsOf(cluster);
  const beginning = operations.filter(({ kind }) => BEGINNINGS.includes(kind)).at(-1) ?? operations[0];
  return beginning ? Date.parse(beginning.startedAt) : 0;
}

/** When the snapshot after `last` is due, on the wall clock. */
export function dueMs(cluster: Cluster, last: Snapshot | undefined): number {
  if (cluster.destroyed || !cluster.bootstrap) return Infinity;
  return turnAfter(cluster.name, scheduleOf(cluster).everyMs, last ? takenMs(last) : begunMs(cluster));
}

/** When its absence is worth a warning: it may have to wait for other clusters' turns, and takes time itself. */
export function overdueMs(cluster: Cluster, last: Snapshot | undefined): number {
  const graceMs = Math.min(scheduleOf(cluster).everyMs, 15 * MINUTE_MS) + TIMING.silenceMs;
  return dueMs(cluster, last && takenMs(last) > begunMs(cluster) ? last : undefined) + graceMs;
}

/**
 * The snapshots that retention drops: only ever scheduled ones of the present incarnation. It keeps the newest `keep`
 * of those, then the last of each of `keepDaily` earlier days (UTC) that have one, and all that are `needed`.
 */
export function expired(
  snapshots: Snapshot[],
  { keep, keepDaily }: Schedule,
  present: { incarnation: string; needed: string[]; nowMs: number },
): Snapshot[] {
  const scheduled = takenFrom(present.incarnation, snapshots, present.nowMs).filter(
    ({ cause }) => cause === 'schedule',
  );
  const dayOf = (snapshot: Snapshot | undefined) => snapshot?.takenAt.slice(0, 10);
  const older = scheduled.slice(Math.max(1, keep));
  const lastOfDay = new Set(scheduled.filter((one, index) => dayOf(one) !== dayOf(scheduled[index - 1])));
  const dailies = older.filter((one) => lastOfDay.has(one)).slice(0, keepDaily);
  return older.filter((one) => !dailies.includes(one) && !present.needed.includes(one.id));
}

/** It begins with the time, so that a listing of the files is in order. */
export const snapshotId = (wall: Date, randomId: string): string =>
  `${wall.toISOString().replace(/[-:]|\.\d+/g, '')}-${randomId.slice(-6)}`;
