import * as z from 'zod';
import { commonFields } from '../../contracts/commands.ts';
import { refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { ScheduleChange, type SnapshotOrder } from '../../contracts/snapshots.ts';
import type { DecisionContext } from '../../domain/engine/request.ts';
import { changeSchedule, snapshotId } from '../../domain/model/snapshot-schedule.ts';
import { notFormed } from '../../reasons/clusters.ts';
import { defineOperation } from '../command-definition.ts';
import { tooManyOrders } from './reasons.ts';

export function orderSnapshot(
  cause: SnapshotOrder['cause'],
  { input, newId }: Pick<DecisionContext, 'input' | 'newId'>,
  salvage?: SnapshotOrder['salvage'],
): ClusterEvent & { type: 'snapshot.ordered' } {
  return { type: 'snapshot.ordered', order: { id: snapshotId(input.wall, newId()), cause, salvage } };
}

export const snapshotSaveCommand = defineOperation({
  summary: 'Take a snapshot now',
  body: z.strictObject(commonFields),
  duringRestore: 'refused',
  duringImport: 'allowed',
  decide(cluster, _, context) {
    const { name, orders } = cluster;
    if (!cluster.bootstrap) return refuse(notFormed(name));
    if (orders.length >= LIMITS.snapshotOrders) return refuse(tooManyOrders(name, orders.length));
    const ordered = orderSnapshot('manual', context);
    return { ok: true, events: [ordered], goals: [{ until: 'saved', task: ordered.order.id }] };
  },
});

export const snapshotScheduleCommand = defineOperation({
  summary: 'Change how often snapshots are taken, and how many are kept',
  body: z.strictObject({ ...commonFields, ...ScheduleChange.shape }),
  duringRestore: 'allowed',
  duringImport: 'allowed',
  decide({ spec }, body) {
    const schedule = changeSchedule(spec.snapshots, body);
    const same = JSON.stringify(schedule) === JSON.stringify(changeSchedule(spec.snapshots));
    return { ok: true, events: same ? [] : [{ type: 'snapshot.scheduled', schedule }], goals: [] };
  },
});
