import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { type Cluster, stepRequests } from '../model/state.ts';

/** Returns the ids of all that can be cancelled as a whole: a rollout, a restore, ordered snapshots and requested steps. */
export const openTasks = (cluster: Cluster): string[] =>
  [
    cluster.rollout?.id,
    cluster.successor?.incarnation,
    ...cluster.orders.map(({ id }) => id),
    ...stepRequests(cluster).map(({ goal }) => goal.task),
  ].filter((id) => id !== undefined);

/** Ends the operations that wait for these tasks. Use it whenever a task ends early, or they would count as done. */
export const endOperations = (
  { open }: Cluster,
  type: 'operation.superseded' | 'operation.failed',
  reason: Reason,
  tasks: string[],
): ClusterEvent[] =>
  open
    .filter(({ goals }) => goals.some((goal) => 'task' in goal && tasks.includes(goal.task)))
    .map(({ id }) => ({ type, operation: id, reason }));
