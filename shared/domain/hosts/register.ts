import { OUTDATED_COPY, RUNS_ELSEWHERE } from '../../contracts/admission.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import { CONTROLLER_NAME, type HostEvent } from '../../contracts/events.ts';
import { LIMITS } from '../../contracts/limits.ts';
import type { Report } from '../../contracts/report.ts';
import { tooManyHosts } from '../../reasons/hosts.ts';
import {
  claimantIsOutdated,
  holderAnswersClaimant,
  holderAnswersPeers,
  holderStillReports,
  holderUnobserved,
  type NameClaim,
} from '../../reasons/name-claims.ts';
import { hostEventEnvelope } from '../engine/decision.ts';
import type { DecisionContext } from '../engine/request.ts';
import { assess } from '../health/assess.ts';
import type { Assessment, ObservedMember } from '../health/assessment.ts';
import { quorumStatus } from '../health/verdict.ts';
import { isReporting, type PlannerInput } from '../model/planner-input.ts';
import type { Host } from '../model/state.ts';

/**
 * Whether the holder's agent may still be running. After a restart, the earlier run falls silent within a heartbeat.
 */
function isStillHeard(report: Report, { name, agent }: Host, input: PlannerInput): boolean {
  const agentStatus = input.host(name);
  if (report.agent !== agent || agentStatus.presence !== 'online') return agentStatus.presence !== 'silent';
  return isReporting(agentStatus);
}

/** Whether another member has moved to this one's address and peer port. A probe cannot tell which of them answers. */
const isAddressReused = ({ host, placement }: ObservedMember, { members, input }: Assessment): boolean =>
  members.some(
    (other) =>
      other.host !== host &&
      other.placement?.peerPort === placement?.peerPort &&
      input.fleet.hosts.get(other.host)?.address === placement?.address,
  );

/** Returns why one of a host's members stands in the way of a claim on that host's name. */
function checkClaimAgainstMember(
  assessment: Assessment,
  report: Report,
  holder: Host,
  claim: NameClaim,
): Reason | undefined {
  const { name: cluster } = assessment.cluster;
  const member = assessment.members.find(({ host, role }) => host === holder.name && role !== 'none');
  if (!member) return undefined;
  const claimed = report.members.find((it) => it.member === member.incarnation);
  const hasData = report.holdings.includes(member.incarnation);
  // The same machine has lost its agent's folder, or has been given a new address while its etcd ran.
  const isSameMachine =
    (hasData && report.address === holder.address) || claimed?.process?.address === holder.address;
  // A host that has moved starts its member even with no controller, so the etcd that answers may be the claimant's.
  const answers =
    member.health === 'up' && !isSameMachine && !claimed?.quorum && !isAddressReused(member, assessment);
  if (answers) return holderAnswersPeers(claim, cluster);
  // The copy's member would have to be rebuilt, whereas the original may still bring the quorum back.
  if (claimed?.reason?.code === OUTDATED_COPY && quorumStatus(assessment).quorum !== 'held')
    return claimantIsOutdated(claim, cluster);
  // Silence alone must not cost a host its name. Once a person has revoked the holder, it is no longer silence alone.
  const isUnobserved = member.health === 'unknown' && member.hasStarted && !holder.revoked;
  if (isUnobserved && !hasData && report.agent !== holder.agent) return holderUnobserved(claim, cluster);
  return undefined;
}

/**
 * Returns why an agent may not take a registered name. A replacement machine may, once the old one is seen to be gone.
 */
export function checkNameClaim(report: Report, holder: Host, input: PlannerInput): Reason | undefined {
  const claim = { host: holder.name, address: report.address, holderAddress: holder.address };
  if (isStillHeard(report, holder, input)) return holderStillReports(claim, report.agent === holder.agent);
  // This applies to a departed member too: the copy would confirm a stop although the original still runs.
  const running = report.members.find(({ reason }) => reason?.code === RUNS_ELSEWHERE);
  if (running) return holderAnswersClaimant(claim, running.cluster);
  for (const cluster of input.fleet.clustersOn(holder.name)) {
    const obstacle = checkClaimAgainstMember(assess(cluster, input), report, holder, claim);
    if (obstacle) return obstacle;
  }
  return undefined;
}

/** Whether a report's sender is registered with all its current facts. */
export const isRegistered = (
  { agent, address, ports, zone, spareFor }: Report,
  holder: Host | undefined,
): boolean =>
  holder?.agent === agent &&
  holder.address === address &&
  holder.ports.first === ports.first &&
  holder.ports.last === ports.last &&
  holder.zone === zone &&
  holder.spareFor?.join() === spareFor?.join();

/** Returns the event that registers a report's sender, a refusal, or undefined if there is nothing to record. */
export function registerHost(report: Report, context: DecisionContext): HostEvent | Refusal | undefined {
  const { host: name, agent, address, ports, zone, spareFor } = report;
  const holder = context.input.fleet.hosts.get(name);
  if (report.stranded || isRegistered(report, holder)) return undefined;
  if (!holder && context.input.fleet.hosts.size >= LIMITS.hosts) return refuse(tooManyHosts(name));
  // After the log has been lost, no name has a holder, and a copy of a machine may be the first to report.
  const copy = holder ? undefined : report.members.find(({ reason }) => reason?.code === RUNS_ELSEWHERE);
  if (copy?.reason) return refuse({ ...copy.reason, code: 'name-taken' });
  if (holder && (holder.agent !== agent || holder.address !== address)) {
    const objection = checkNameClaim(report, holder, context.input);
    if (objection) return refuse(objection);
  }
  return {
    ...hostEventEnvelope(name, context),
    type: 'host.registered',
    by: CONTROLLER_NAME,
    agent,
    address,
    ports,
    zone,
    spareFor,
  };
}
