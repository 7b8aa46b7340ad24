import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { Cluster } from '../model/state.ts';

/** The ids of a cluster's rollout, ordered snapshots and restore: all that can be called off as a whole. */
export const openTasks = ({ rollout, orders, successor }: Cluster): string[] =>
  [rollout?.id, successor?.incarnation, ...orders.map(({ id }) => id)].filter((id) => id !== undefined);

/** Ends the operations that wait for these tasks. It goes with whatever ends a task early, or they would count as done. */
export const endOperations = (
  { open }: Cluster,
  type: 'operation.superseded' | 'operation.failed',
  reason: Reason,
  tasks: string[],
): ClusterEvent[] =>
  open
    .filter(({ goals }) => goals.some((goal) => 'task' in goal && tasks.includes(goal.task)))
    .map(({ id }) => ({ type, operation: id, reason }));
