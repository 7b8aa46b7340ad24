import type { ClusterEvent } from '../../contracts/events.ts';
import type { Goal } from '../../contracts/steps.ts';
import { supersededBy } from '../../reasons/clusters.ts';
import { assess } from '../health/assess.ts';
import type { Cluster, Operation } from '../model/state.ts';
import { goalHolds, isContradicted, sameGoal } from './goals.ts';
import type { DecisionContext } from './request.ts';

/**
 * Ends the operations that can no longer finish now that `newcomer` is open in `cluster`. Their remaining goals move to
 * a new operation, so that the caller still has one to follow.
 */
export function supersede(
  cluster: Cluster,
  newcomer: Operation,
  { input, newId }: Pick<DecisionContext, 'input' | 'newId'>,
): ClusterEvent[] {
  const isLeftOver = (goal: Goal) =>
    !cluster.destroyed &&
    !isContradicted(goal, cluster) &&
    !newcomer.goals.some((other) => sameGoal(other, goal)) &&
    !goalHolds(goal, 0, assess(cluster, input));

  return cluster.open.flatMap(({ id, kind, goals }): ClusterEvent[] => {
    const lost = goals.find((goal) =>
      cluster.destroyed ? kind !== 'destroy' : isContradicted(goal, cluster),
    );
    if (!lost || id === newcomer.id) return [];
    const rest = goals.filter(isLeftOver);
    const continuation = rest.length > 0 ? newId() : undefined;
    const host = 'host' in lost ? lost.host : undefined;
    const reason = supersededBy(cluster.name, kind, newcomer, host, continuation);
    const superseded: ClusterEvent = { type: 'operation.superseded', operation: id, reason };
    return continuation
      ? [superseded, { type: 'operation.opened', operation: continuation, kind, goals: rest }]
      : [superseded];
  });
}
