import { type Planner, plan } from '../../../shared/domain/engine/plan.ts';
import { clusterVerdict } from '../../../shared/domain/health/verdict.ts';
import { clusterView } from '../../../shared/domain/views/cluster.ts';
import { findContradictions } from '../../support/contradictions.ts';
import type { World } from '../world.ts';

/** A stop has ended by then, and the peers have noticed. */
const STOP_MS = 15_000;

/** An etcd that is stopping closes its client port first. If its agent has died since, nobody may know why. */
const hasForgottenStop = ({ hosts, time }: World) =>
  [...hosts.values()].some(
    ({ lastStop }) => lastStop?.by.alive === false && time.now - lastStop.at < STOP_MS,
  );

/** Wraps a planner, and checks the view of every verdict that a controller reaches for contradictions. */
export function judgingVerdicts(world: () => World, planner: Planner = plan): Planner {
  const violate = (rule: string, what: string) => world().violate(rule, what);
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
    // Starts, stops and partitions must not look like a closed client port.
    if (key.includes('closed to new clients') && !hasForgottenStop(world()))
      violate('a client port is blamed only if it is closed', key);
    judged.add(key);
    return planner(assessment, newId);
  };
}
