import type { Body } from '../../contracts/commands.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { LIMITS } from '../../contracts/limits.ts';
import {
  DEFAULT_SCHEDULE,
  type Schedule,
  type ScheduleChange,
  type SnapshotOrder,
} from '../../contracts/snapshots.ts';
import { type DecisionContext, notFormed, type Request } from '../../domain/engine/request.ts';
import { snapshotId } from '../../domain/model/snapshot-schedule.ts';
import type { Cluster } from '../../domain/model/state.ts';

export function orderSnapshot(
  cause: SnapshotOrder['cause'],
  { input, newId }: Pick<DecisionContext, 'input' | 'newId'>,
  salvage?: SnapshotOrder['salvage'],
): ClusterEvent & { type: 'snapshot.ordered' } {
  return { type: 'snapshot.ordered', order: { id: snapshotId(input.wall, newId()), cause, salvage } };
}

export function saveSnapshot(cluster: Cluster, context: DecisionContext): Request | Refusal {
  const { name, orders } = cluster;
  if (!cluster.bootstrap) return refuse(notFormed(name));
  if (orders.length >= LIMITS.snapshotOrders) {
    return refuse({
      code: 'busy',
      message: `${orders.length} snapshots of ${name} are waiting to be taken already`,
      hint: `"quorate status ${name}" says what they wait for, and "quorate cancel ${name}" calls them off.`,
    });
  }
  const ordered = orderSnapshot('manual', context);
  return { ok: true, events: [ordered], goals: [{ until: 'saved', task: ordered.order.id }] };
}

export const scheduleAfter = (from: Schedule | undefined, change: ScheduleChange | undefined): Schedule => ({
  everyMs: change?.everyMs ?? (from ?? DEFAULT_SCHEDULE).everyMs,
  keep: change?.keep ?? (from ?? DEFAULT_SCHEDULE).keep,
  keepDaily: change?.keepDaily ?? (from ?? DEFAULT_SCHEDULE).keepDaily,
});

export function setSchedule({ spec }: Cluster, body: Body<'snapshot-schedule'>): Request {
  const schedule = scheduleAfter(spec.snapshots, body);
  const same = JSON.stringify(schedule) === JSON.stringify(scheduleAfter(spec.snapshots, undefined));
  return { ok: true, events: same ? [] : [{ type: 'snapshot.scheduled', schedule }], goals: [] };
}
