import type { Reason } from '../../contracts/errors.ts';
import type { ClusterView } from '../../contracts/views.ts';
import type { Assessment } from '../assess.ts';
import { overdueMs, scheduleOf } from '../snapshot-schedule.ts';

type Subject = Pick<Assessment, 'cluster' | 'world'>;

export function snapshotsView({ cluster, world }: Subject): ClusterView['snapshots'] {
  const shelf = world.shelf(cluster.name);
  const latest = shelf?.latest?.incarnation === cluster.incarnation ? shelf.latest : null;
  return { schedule: scheduleOf(cluster), count: shelf?.count ?? null, latest };
}

/** One warning at most on the schedule, the nearest to the cause, and whatever else the servers find amiss. */
export function snapshotWarnings({ cluster, world }: Subject): Reason[] {
  const { name } = cluster;
  const shelf = world.shelf(name);
  const latest = snapshotsView({ cluster, world }).latest ?? undefined;
  const overdue = world.wall.getTime() > overdueMs(cluster, latest);
  if (!shelf) {
    const unknown: Reason = {
      code: 'snapshots-unknown',
      message: `no server says what snapshots it holds of ${name}, so its schedule may not be running`,
      hint: 'Snapshots are taken by the controller. Check that "quorate server" runs, and not only with --only projector.',
    };
    return overdue ? [unknown] : [];
  }
  const { trouble, warnings = [] } = shelf;
  const none = shelf.count > 0 ? 'there is none of the cluster as it runs now' : 'there is none yet';
  const newest = latest ? `the newest is from ${latest.takenAt}` : none;
  if (trouble) {
    const message = `snapshots of ${name} are failing, and ${newest}: ${trouble.message}`;
    // An operation that waits for a snapshot shows the trouble itself.
    return cluster.orders.length > 0
      ? warnings
      : [{ ...trouble, code: 'snapshots-failing', message }, ...warnings];
  }
  const late: Reason = {
    code: 'snapshots-overdue',
    message: `a scheduled snapshot of ${name} is overdue, and ${newest}`,
    hint: `Take one now, and see what it waits for: quorate snapshot save ${name}`,
  };
  return overdue ? [late, ...warnings] : warnings;
}
