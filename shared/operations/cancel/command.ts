import * as z from 'zod';
import { commonFields } from '../../contracts/commands.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { stopRollout } from '../../domain/engine/rollout/advance.ts';
import { endOperations, openTasks } from '../../domain/engine/tasks.ts';
import { assess } from '../../domain/health/assess.ts';
import type { Cluster } from '../../domain/model/state.ts';
import { defineOperation } from '../command-definition.ts';
import { cannotCancel, operationCancelled } from './reasons.ts';

/** Cancels a rollout, the ordered snapshots, and a restore that has not yet touched the old members. */
function cancel(cluster: Cluster, { input, newId }: DecisionContext): OperationRequest | Refusal {
  const { name, open, orders, successor } = cluster;
  const tasks = openTasks(cluster);
  if (tasks.length === 0 && open.length > 0) {
    return refuse(
      cannotCancel(
        name,
        open.map(({ kind }) => kind),
      ),
    );
  }
  const reason = operationCancelled(name);
  const events: ClusterEvent[] = [
    ...stopRollout(assess(cluster, input), newId),
    ...orders.map(({ id }) => ({ type: 'snapshot.called-off' as const, snapshot: id })),
    ...(successor ? [{ type: 'restore.called-off' as const }] : []),
    ...endOperations(cluster, 'operation.superseded', reason, tasks),
  ];
  return { ok: true, events, goals: [] };
}

export const cancelCommand = defineOperation({
  summary: 'Call off a rollout, a snapshot or a restore',
  body: z.strictObject(commonFields),
  duringRestore: 'allowed',
  decide: (cluster, _, context) => cancel(cluster, context),
});
