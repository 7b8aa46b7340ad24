import type { ClusterEvent } from '../../contracts/events.ts';
import type { Assessment } from '../health/assessment.ts';
import { clusterVerdict } from '../health/verdict.ts';
import { goalHolds } from './goals.ts';
import type { Rule } from './rule.ts';

/** Returns the event that brings the logged health up to date, if it differs from the observed health. */
export function detectHealthChange(
  assessment: Assessment,
): (ClusterEvent & { type: 'cluster.health-changed' }) | undefined {
  const { cluster, members, halt } = assessment;
  const { health, summary } = clusterVerdict(assessment);
  // A controller that has just started has had no reports yet, which says nothing about the cluster.
  const premature = health === 'unknown' && members.some(({ presence }) => presence === 'unheard');
  if (health === cluster.health || premature || cluster.destroyed || halt) return undefined;
  return { type: 'cluster.health-changed', health, summary };
}

/**
 * Ends an operation whose goals all hold. Any change of health goes into the same decision, so that the log is up to
 * date when the caller returns.
 */
export const finishOperations: Rule = (assessment) => {
  const done = assessment.cluster.open.find(({ goals, generation }) =>
    goals.every((goal) => goalHolds(goal, generation, assessment)),
  );
  if (!done) return [];
  const healthChange = detectHealthChange(assessment);
  return [{ type: 'operation.done', operation: done.id }, ...(healthChange ? [healthChange] : [])];
};
