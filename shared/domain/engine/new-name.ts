import type { Reason } from '../../contracts/errors.ts';
import { LIMITS } from '../../contracts/limits.ts';
import { checkLogBehind } from '../health/halt.ts';
import type { PlannerInput } from '../model/planner-input.ts';

/** Returns why no new cluster may be recorded under a name. */
export function checkCanCreate(name: string, input: PlannerInput): Reason | undefined {
  // A cluster that the log has lost may still be running, on any host, and must not get a duplicate.
  const forgotten = checkLogBehind(name, [...input.fleet.hosts.keys()], input);
  if (forgotten) return forgotten;
  const live = [...input.fleet.clusters.values()].filter(({ destroyed }) => !destroyed);
  if (live.length < LIMITS.clusters) return undefined;
  return {
    code: 'too-many-clusters',
    message: `${name} cannot be formed: this control plane has ${live.length} clusters, and the limit is ${LIMITS.clusters}`,
    hint: 'Destroy or release one, or form it under another control plane.',
  };
}
