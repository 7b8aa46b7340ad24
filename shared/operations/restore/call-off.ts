import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { endOperations } from '../../domain/engine/tasks.ts';
import type { Cluster, Successor } from '../../domain/model/state.ts';

/** Returns the events that end an open restore or recovery as failed. */
export const failRestore = (cluster: Cluster, { incarnation }: Successor, reason: Reason): ClusterEvent[] => [
  { type: 'restore.called-off' },
  ...cluster.orders.flatMap(({ id, salvage }): ClusterEvent[] =>
    salvage ? [{ type: 'snapshot.called-off', snapshot: id }] : [],
  ),
  ...endOperations(cluster, 'operation.failed', reason, [incarnation]),
];
