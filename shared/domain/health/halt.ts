// Quorate halts, and changes nothing in a cluster, when the log is behind the agents or holds an entry that it cannot
// read.

import type { Reason } from '../../contracts/errors.ts';
import type { Observation } from '../../contracts/report.ts';
import { hostEventNewer, logBehind, logNewer } from '../../reasons/log.ts';
import type { Fleet } from '../model/fleet.ts';
import { currentReport, type PlannerInput } from '../model/planner-input.ts';
import { allMembers, type Cluster, clusterHosts, descendsFrom } from '../model/state.ts';

export function logHasDecision(
  cluster: Cluster | undefined,
  { member, decision: { id, generation } }: Pick<Observation, 'member' | 'decision'>,
): boolean {
  if (!cluster) return false;
  if (descendsFrom(cluster, id)) return true;
  if (generation >= (cluster.recentDecisions[0]?.generation ?? 0)) return false;
  // A decision that is too old to be remembered is far too old to have been in an unsynced tail of the log. But an
  // adoption forgets all earlier decisions, and a host that was away then may hold a member that the adoption missed.
  return [...allMembers(cluster), ...cluster.departed].some(({ incarnation }) => incarnation === member);
}

/** Returns why the log cannot be trusted about a cluster: one of `hosts` has acted on a decision that the log lacks. */
export function checkLogBehind(name: string, hosts: string[], input: PlannerInput): Reason | undefined {
  const cluster = input.fleet.clusters.get(name);
  for (const host of hosts) {
    const ahead = currentReport(host, input)?.members.find(
      (held) => held.cluster === name && !logHasDecision(cluster, held),
    );
    if (ahead) return logBehind(name, host, ahead.decision);
  }
  return undefined;
}

/** Returns why no change at all may be made to a cluster. */
export function checkHalt(cluster: Cluster, input: PlannerInput): Reason | undefined {
  if (cluster.newer) return logNewer(cluster.name, cluster.newer.version, cluster.newer.seq);
  return checkLogBehind(cluster.name, clusterHosts(cluster), input);
}

/** Returns why a host may not get a new member or be undrained: an event from a later release might forbid that. */
export function checkLaterEvent(host: string, { laterHostEvents }: Fleet): Reason | undefined {
  const later = laterHostEvents.get(host);
  return later && hostEventNewer(host, later.type, later.seq);
}
