import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { Cluster } from '../model/state.ts';

/**
 * Returns the ids of a cluster's tasks: its rollout, restore and ordered snapshots. Each can be cancelled as a whole.
 */
export const openTasks = ({ rollout, orders, successor }: Cluster): string[] =>
  [rollout?.id, successor?.incarnation, ...orders.map(({ id }) => id)].filter((id) => id !== undefined);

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
