// Chooses the members that give snapshots and changes, and the hosts that run test restores.

import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import type { SnapshotOrder } from '../../../shared/contracts/snapshots.ts';
import { checkCapabilities } from '../../../shared/domain/engine/capabilities.ts';
import { assess } from '../../../shared/domain/health/assess.ts';
import type { ObservedMember } from '../../../shared/domain/health/assessment.ts';
import { findMismatches, hasCorruptAlarm } from '../../../shared/domain/health/integrity.ts';
import { currentReport, isReporting, type PlannerInput } from '../../../shared/domain/model/planner-input.ts';
import { type Cluster, isWanted } from '../../../shared/domain/model/state.ts';
import { usableSpares } from '../../../shared/operations/autopilot/spares.ts';
import { interrupts } from '../../../shared/operations/steps.ts';

/** A test restore tries no more than this many of a fleet's hosts, or of a cluster's spares. */
const HOSTS_TRIED = 5;

/** The agent process that is asked for a snapshot, and the member that it takes it from. */
export interface Source {
  host: string;
  boot: string;
  member: string;
}

export const agentSilent = (host: string, why: string): Reason => ({
  code: 'snapshot-failed',
  host,
  message: `the agent on ${host} does not answer for the snapshot (${why})`,
  hint: `It is tried again. Check that "quorate agent" runs on ${host}, and its link to the bus.`,
});

/** Whether an open step is about to stop or defragment this member. A snapshot in progress would delay that step. */
export const isInterrupted = ({ step }: Cluster, member: string): boolean =>
  step?.action.member === member && interrupts(step.action);

/** Lists the voters that can give a snapshot, best first. The leader ranks low, since it is the busiest. */
function votersToAsk(
  cluster: Cluster,
  input: PlannerInput,
  { cause }: Pick<SnapshotOrder, 'cause'>,
): ObservedMember[] {
  const assessment = assess(cluster, input);
  const { members, leader } = assessment;
  // If no majority agrees on the data, scheduled snapshots stop, since retention would delete the good ones. A
  // person may still want a snapshot before deciding what to do.
  const suspect = findMismatches(assessment)
    .filter(({ majority }) => majority.length > 0 || cause === 'schedule')
    .map(({ member }) => member);
  const unchecked = cause === 'schedule' && hasCorruptAlarm(assessment);
  const burden = (member: ObservedMember) =>
    (member.drain || !isWanted(member) ? 3 : 0) + (member.id === leader ? 2 : member.witness ? 1 : 0);
  return members
    .filter(({ role, health, own }) => role === 'voter' && health === 'up' && own?.quorum)
    .filter(
      ({ id, own }) =>
        !own?.status?.alarms.some(({ kind, memberId }) => kind === 'CORRUPT' && memberId === id),
    )
    .filter((member) => !unchecked && !suspect.includes(member))
    .filter(({ incarnation }) => !isInterrupted(cluster, incarnation))
    .sort((a, b) => burden(a) - burden(b));
}

/** Chooses the member to take a snapshot from. Each failure moves on to the next voter. */
export function chooseSource(
  order: SnapshotOrder,
  cluster: Cluster,
  input: PlannerInput,
  failures: number,
): Source {
  const voters = order.salvage ? [] : votersToAsk(cluster, input, order);
  const voter = voters[failures % voters.length];
  const chosen = order.salvage ?? (voter && { host: voter.host, member: voter.incarnation });
  if (!chosen) {
    throw new QuorateError({
      code: 'snapshot-no-source',
      message: `no voter of ${cluster.name} has a quorum, an agent that answers, and data that is not in doubt`,
      hint: `It is tried again. See what is wrong with: quorate status ${cluster.name}`,
    });
  }
  const agentStatus = input.host(chosen.host);
  if (agentStatus.presence !== 'online') throw new QuorateError(agentSilent(chosen.host, 'it is silent'));
  return { ...chosen, boot: agentStatus.report.boot };
}

/** Lists the voters that can give changes, best first. If they are all too old for that, `obstacle` says so. */
export function listChangeSources(
  cluster: Cluster,
  input: PlannerInput,
): { sources: Source[]; obstacle?: Reason | undefined } {
  const voters = votersToAsk(cluster, input, { cause: 'schedule' });
  const check = (hosts: string[]) => checkCapabilities('give-changes', hosts, input);
  const sources = voters.flatMap(({ host, incarnation: member }) => {
    const agent = input.host(host);
    const isFit = agent.presence === 'online' && isReporting(agent) && !check([host]);
    return isFit ? { host, member, boot: agent.report.boot } : [];
  });
  return { sources, obstacle: check(voters.map(({ host }) => host)) };
}

/** This is asked for every cluster each second, so it avoids a full assessment. False only means that one is needed. */
export function isStillFit({ host, boot, member }: Source, cluster: Cluster, input: PlannerInput): boolean {
  const agent = input.host(host);
  const isHeard = agent.presence === 'online' && agent.report.boot === boot && isReporting(agent);
  const own = isHeard ? agent.report.members.find((observation) => observation.member === member) : undefined;
  return Boolean(own?.quorum) && cluster.health === 'healthy' && !isInterrupted(cluster, member);
}

/**
 * Lists the hosts that may run a test restore, best first: the cluster's spares, which have no member to disturb, and
 * then its own hosts, with the leader last. Any other host is given the data only if the cluster is gone.
 */
export function listScratchHosts(name: string, input: PlannerInput): string[] {
  const cluster = input.fleet.clusters.get(name);
  const isUsable = (host: string) => currentReport(host, input) && !input.fleet.hosts.get(host)?.drained;
  if (!cluster || cluster.destroyed)
    return [...input.fleet.hosts.keys()].filter(isUsable).slice(0, HOSTS_TRIED);
  const assessment = assess(cluster, input);
  const members = assessment.members.toSorted(
    (a, b) => Number(a.id === assessment.leader) - Number(b.id === assessment.leader),
  );
  const spares = usableSpares(assessment).slice(0, HOSTS_TRIED);
  return [...spares.map((spare) => spare.name), ...members.map(({ host }) => host)].filter(isUsable);
}
