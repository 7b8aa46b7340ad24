import { type Refusal, refuse } from '../../contracts/errors.ts';
import { clusterReleased, noSuchCluster } from '../../reasons/clusters.ts';
import { listKnown } from '../../reasons/known-names.ts';
import { list } from '../../runtime/words.ts';
import { checkLogBehind } from '../health/halt.ts';
import type { PlannerInput } from '../model/planner-input.ts';

export function unknownCluster(name: string, input: PlannerInput): Refusal {
  const { fleet } = input;
  // If hosts run the cluster, an answer that it does not exist would invite the caller to form a duplicate.
  const forgotten = checkLogBehind(name, [...fleet.hosts.keys()], input);
  if (forgotten) return refuse(forgotten);
  if (fleet.clusters.get(name)?.released) return refuse(clusterReleased(name));
  const names = [...fleet.clusters.values()]
    .filter(({ destroyed }) => !destroyed)
    .map((cluster) => cluster.name);
  return refuse(noSuchCluster(name, names));
}

export const unknownHosts = (names: string[], { fleet }: PlannerInput, hint: string): Refusal =>
  refuse({
    code: 'unknown-host',
    host: names[0],
    message: `no agent has registered as ${list(names)} (${listKnown('host', [...fleet.hosts.keys()])})`,
    hint,
  });
