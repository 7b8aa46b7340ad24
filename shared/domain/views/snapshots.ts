import type { Reason } from '../../contracts/errors.ts';
import { TIMING } from '../../contracts/timing.ts';
import type { ClusterView } from '../../contracts/views.ts';
import { snapshotOverdue, snapshotsUnknown } from '../../reasons/snapshots.ts';
import type { Assessment } from '../health/assessment.ts';
import { ageByDate, isOverdue, scheduleStart, snapshotSchedule } from '../model/snapshot-schedule.ts';

type Subject = Pick<Assessment, 'cluster' | 'input'>;

/**
 * Returns a snapshot's date, or if its age contradicts that, a date from its age, in whole seconds to keep the view
 * stable.
 */
function displayDate(takenAt: string, ageMs: number, wall: Date): string {
  const ms = wall.getTime() - ageMs;
  if (Math.abs(ms - Date.parse(takenAt)) <= TIMING.clockOffsetMs) return takenAt;
  return new Date(Math.floor(ms / 1000) * 1000).toISOString();
}

export function snapshotsView({ cluster, input }: Subject): ClusterView['snapshots'] {
  const status = input.snapshotStatus(cluster.name);
  const latest = status?.latest?.incarnation === cluster.incarnation ? status.latest : null;
  const latestAt =
    latest && status?.ageMs !== undefined ? displayDate(latest.takenAt, status.ageMs, input.wall) : null;
  // Just after a restore, the status may still be that of the incarnation before.
  const isOutdated = status?.latest !== undefined && !latest;
  const { proven, changes } = isOutdated
    ? { proven: undefined, changes: 'starting' as const }
    : (status ?? {});
  return {
    schedule: snapshotSchedule(cluster),
    count: status?.count ?? null,
    latest,
    latestAt,
    proven,
    changes,
  };
}

/** Returns at most one warning about the schedule, the one nearest to the cause, and any warnings from the servers. */
export function snapshotWarnings({ cluster, input }: Subject): Reason[] {
  const { name } = cluster;
  const status = input.snapshotStatus(name);
  const { latest, latestAt } = snapshotsView({ cluster, input });
  if (!status) {
    const { dateMs } = scheduleStart(cluster);
    return isOverdue(cluster, { dateMs, ageMs: ageByDate(dateMs, input.wall) })
      ? [snapshotsUnknown(name)]
      : [];
  }
  const { trouble, overdue, warnings = [] } = status;
  const none = status.count > 0 ? 'there is none of the cluster as it runs now' : 'there is none yet';
  const newest = latest ? `the newest is ${latestAt ? `from ${latestAt}` : 'of unknown age'}` : none;
  if (trouble) {
    const message = `snapshots of ${name} are failing, and ${newest}: ${trouble.message}`;
    // An operation that waits for a snapshot shows the trouble itself.
    return cluster.orders.length > 0
      ? warnings
      : [{ ...trouble, code: 'snapshots-failing', message }, ...warnings];
  }
  return overdue ? [snapshotOverdue(name, newest), ...warnings] : warnings;
}
