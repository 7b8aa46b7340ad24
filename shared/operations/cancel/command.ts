import * as z from 'zod';
import { commonFields } from '../../contracts/commands.ts';
import { refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { endOperations, openTasks } from '../../domain/engine/goals.ts';
import { stopRollout } from '../../domain/engine/rollout/advance.ts';
import { assess } from '../../domain/health/assess.ts';
import { defineOperation } from '../command-definition.ts';
import { cannotCancel, operationCancelled } from './reasons.ts';

export const cancelCommand = defineOperation({
  summary: 'Call off a rollout, a snapshot or a restore',
  body: z.strictObject(commonFields),
  duringRestore: 'allowed',
  /** Cancels a rollout, the ordered snapshots, and a restore that has not yet touched the old members. */
  decide(cluster, _, { input, newId }) {
    const { name, open, orders, successor } = cluster;
    const tasks = openTasks(cluster);
    const openKinds = open.map(({ kind }) => kind);
    if (tasks.length === 0 && open.length > 0) return refuse(cannotCancel(name, openKinds));
    const reason = operationCancelled(name);
    const events: ClusterEvent[] = [
      ...stopRollout(assess(cluster, input), newId),
      ...orders.map(({ id }) => ({ type: 'snapshot.called-off' as const, snapshot: id })),
      ...(successor ? [{ type: 'restore.called-off' as const }] : []),
      ...endOperations(cluster, 'operation.superseded', reason, tasks),
    ];
    return { ok: true, events, goals: [] };
  },
});
