import * as z from 'zod';
import { commonFields } from '../../contracts/commands.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { ScheduleChange } from '../../contracts/snapshots.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { changeSchedule } from '../../domain/model/snapshot-schedule.ts';
import type { Cluster } from '../../domain/model/state.ts';
import { notFormed } from '../../reasons/clusters.ts';
import { defineOperation } from '../command-definition.ts';
import { orderSnapshot } from './order.ts';
import { tooManyOrders } from './reasons.ts';

const SnapshotScheduleBody = z.strictObject({ ...commonFields, ...ScheduleChange.shape });
type SnapshotScheduleBody = z.output<typeof SnapshotScheduleBody>;

function saveSnapshot(cluster: Cluster, context: DecisionContext): OperationRequest | Refusal {
  const { name, orders } = cluster;
  if (!cluster.bootstrap) return refuse(notFormed(name));
  if (orders.length >= LIMITS.snapshotOrders) return refuse(tooManyOrders(name, orders.length));
  const ordered = orderSnapshot('manual', context);
  return { ok: true, events: [ordered], goals: [{ until: 'saved', task: ordered.order.id }] };
}

function setSchedule({ spec }: Cluster, body: SnapshotScheduleBody): OperationRequest {
  const schedule = changeSchedule(spec.snapshots, body);
  const same = JSON.stringify(schedule) === JSON.stringify(changeSchedule(spec.snapshots, undefined));
  return { ok: true, events: same ? [] : [{ type: 'snapshot.scheduled', schedule }], goals: [] };
}

export const snapshotSaveCommand = defineOperation({
  summary: 'Take a snapshot now',
  body: z.strictObject(commonFields),
  duringRestore: 'refused',
  decide: (cluster, _, context) => saveSnapshot(cluster, context),
});

export const snapshotScheduleCommand = defineOperation({
  summary: 'Change how often snapshots are taken, and how many are kept',
  body: SnapshotScheduleBody,
  duringRestore: 'allowed',
  decide: setSchedule,
});
