import { type Planner, plan } from '../../../shared/domain/engine/plan.ts';
import { clusterVerdict } from '../../../shared/domain/health/verdict.ts';
import { clusterView } from '../../../shared/domain/views/cluster.ts';
import { findContradictions } from '../../support/contradictions.ts';

/** Wraps a planner, and checks the view of every verdict that a controller reaches for contradictions. */
export function judgingVerdicts(
  violate: (rule: string, what: string) => void,
  planner: Planner = plan,
): Planner {
  // A view costs as much as a plan, so one is made only when the verdict or a member's health has changed.
  const judged = new Set<string>();
  return (assessment, newId) => {
    const states = assessment.members.map(({ health, because, own }) => [
      health,
      because,
      own?.stage,
      own?.quorum,
    ]);
    const key = `${clusterVerdict(assessment).summary} ${states}`;
    if (!judged.has(key))
      for (const what of findContradictions(clusterView(assessment)))
        violate('a verdict never contradicts itself', what);
    // The model has no fault that closes a client port alone, so starts, stops and partitions must not look like one.
    if (key.includes('closed to new clients')) violate('a client port is blamed only if it is closed', key);
    judged.add(key);
    return planner(assessment, newId);
  };
}
