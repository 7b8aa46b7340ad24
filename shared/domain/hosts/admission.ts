import type { Admission, AdmissionRequest } from '../../contracts/admission.ts';
import type { Reason } from '../../contracts/errors.ts';
import { memberSuperseded } from '../../reasons/clusters.ts';
import { nameHasHolder } from '../../reasons/name-claims.ts';
import { checkHalt } from '../health/halt.ts';
import { isReporting, type PlannerInput } from '../model/planner-input.ts';
import { endedIncarnations } from '../model/predecessors.ts';
import { currentGeneration } from '../model/state.ts';

/**
 * Returns why a machine may not act as a host. A copy of a machine has the same agent id, and may even have its
 * address.
 */
export function checkMachine(
  host: string,
  { agent, address, boot }: { agent?: string | undefined; address: string; boot?: string },
  input: PlannerInput,
): Reason | undefined {
  const holder = input.fleet.hosts.get(host);
  if (!holder) return undefined;
  const isDuplicateAgent = input.host(host).duplicateAgents.some((duplicate) => duplicate.boot === boot);
  if (!isDuplicateAgent && holder.agent === (agent ?? holder.agent) && holder.address === address)
    return undefined;
  return nameHasHolder(host, holder.address);
}

/** Decides whether a member that an agent has on disk may run. */
export function admitMember(host: string, request: AdmissionRequest, input: PlannerInput): Admission {
  const cluster = input.fleet.clusters.get(request.cluster);
  const answer = (verdict: Admission['verdict'], reason?: Reason): Admission => ({
    ok: true,
    verdict,
    reason,
    pkiRevision: verdict === 'admitted' ? cluster?.spec.pki?.revision : undefined,
  });
  if (!cluster) return answer('unknown');
  const hasEnded = endedIncarnations(cluster).some(
    ({ incarnation, generation }) => incarnation === request.incarnation && generation > request.generation,
  );
  if (hasEnded) return answer('ended', memberSuperseded(host, cluster.name, 'the event log'));

  const isMember = cluster.members.some(({ incarnation }) => incarnation === request.member);
  const objection = checkMachine(host, request, input);
  if (objection) {
    // The peers refuse a removed member's certificate, so its etcd cannot learn of the removal from them.
    const isKnown =
      request.incarnation === cluster.incarnation && request.generation <= currentGeneration(cluster);
    if (isKnown && !isMember && !checkHalt(cluster, input)) return answer('ended', objection);
    const agentStatus = input.host(host);
    // An older report may be the requester's own last report from before it moved.
    const held =
      agentStatus.presence === 'online' && isReporting(agentStatus) ? agentStatus.report.members : [];
    const runsThere = held.find(({ member }) => member === request.member)?.process?.address;
    // An agent that is restarted with a new address finds the same process that its last run reported.
    const isDuplicate = runsThere !== undefined && runsThere !== (request.runsOn ?? runsThere);
    return answer(isDuplicate ? 'duplicate' : 'refused', objection);
  }

  return answer(
    isMember && input.fleet.hosts.has(host) && !checkHalt(cluster, input) ? 'admitted' : 'unknown',
  );
}
