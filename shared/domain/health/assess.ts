import { memberPeerUrl } from '../../contracts/address.ts';
import { isRunningStage } from '../../contracts/events.ts';
import type { EtcdStatus, MemberList, MemberListEntry } from '../../contracts/report.ts';
import { TIMING } from '../../contracts/timing.ts';
import { interrupts } from '../../operations/steps.ts';
import type { PlannerInput } from '../model/planner-input.ts';
import { type Cluster, isWanted, type Member } from '../model/state.ts';
import type { Assessment, ObservedMember } from './assessment.ts';
import { reviseCutOffs } from './cut-off.ts';
import { type FreshObservation, freshObservation, memberHealth } from './evidence.ts';
import { checkHalt } from './halt.ts';

function newestMemberList(cluster: Cluster, observations: FreshObservation[]): MemberList | undefined {
  let newest: MemberList | undefined;
  for (const { observation, ageMs: reportAgeMs } of observations) {
    if (!observation.roster) continue;
    const { generation, members } = observation.roster;
    const ageMs = observation.roster.ageMs + reportAgeMs;
    if (generation >= cluster.membershipGeneration && ageMs < (newest?.ageMs ?? Infinity))
      newest = { generation, ageMs, members };
  }
  return newest;
}

/** Returns the leader's id according to the member that knows the highest term. */
function findLeader(observations: FreshObservation[]): string | undefined {
  let latest: EtcdStatus | undefined;
  for (const { observation } of observations) {
    const { status, quorum } = observation;
    if (quorum && status?.leader && status.term > (latest?.term ?? -1)) latest = status;
  }
  return latest?.leader;
}

/**
 * Whether an entry of etcd's member list is this member. Until its add is confirmed, only the peer URL identifies it.
 */
export function isListedAs(member: Member, entry: MemberListEntry): boolean {
  return member.id === undefined ? matchesSentAdd(member, entry) : member.id === entry.id;
}

export const matchesSentAdd = ({ addSent, placement }: Member, entry: MemberListEntry): boolean =>
  addSent && entry.learner && entry.name === '' && entry.peerUrl === (placement && memberPeerUrl(placement));

function isReady(
  { drain, role, host, own, health, presence }: ObservedMember,
  { fleet }: PlannerInput,
): boolean {
  if (drain) return false;
  // If the learner's agent is silent, the check that the executing agent makes before the promotion has to suffice.
  if (role === 'learner')
    return health === 'up' && (own ? own.status !== undefined && !own.comparing : presence === 'silent');
  return own?.ready === true && !fleet.hosts.get(host)?.drained;
}

function isInterrupted(
  { incarnation, interruptionWithdrawnAt, own, presence }: ObservedMember,
  { step }: Cluster,
): boolean {
  if (step?.action.member === incarnation && interrupts(step.action)) return true;
  // An agent's lease on a step has run out by the time that the agent counts as silent.
  return (
    interruptionWithdrawnAt !== undefined &&
    (own ? own.decision.generation < interruptionWithdrawnAt : presence !== 'silent')
  );
}

function observeMember(
  member: Member,
  cluster: Cluster,
  observations: FreshObservation[],
  input: PlannerInput,
): ObservedMember {
  const own = observations.find((observed) => observed.member === member);
  const { presence, stranded } = input.host(member.host);

  // An agent that gets its name back announces nothing new, so the logged stage may come from the agent in between.
  const outdated =
    own && member.announcer !== undefined && member.announcer !== input.fleet.hosts.get(member.host)?.agent;
  const observedMember: ObservedMember = {
    ...member,
    stage: outdated ? own.observation.stage : member.stage,
    own: own?.observation,
    presence,
    stranded,
    ...memberHealth(member.id, own, observations),
    ready: false,
    interrupted: false,
  };
  observedMember.ready = isReady(observedMember, input);
  observedMember.interrupted = isInterrupted(observedMember, cluster);
  return observedMember;
}

const isUnlisted = ({ id }: Member, memberList: MemberList | undefined): boolean =>
  memberList !== undefined && id !== undefined && !memberList.members.some((entry) => entry.id === id);

/** A removed etcd exits at once. The exit is reported before its cause, and before any new member list. */
function hasJustExited({ own, because, downForMs, unreachableFrom }: ObservedMember): boolean {
  if (own && (own.reason || !isRunningStage(own.stage))) return false;
  const unanswered = because !== undefined && because !== 'cut-off' && unreachableFrom.length > 0;
  return (because === 'not-running' || unanswered) && downForMs < TIMING.steadyMs;
}

/** Whether a member's removal has evidently taken effect, although the log has yet to record it. */
export const hasLeft = (member: ObservedMember, memberList: MemberList | undefined): boolean =>
  isUnlisted(member, memberList)
    ? member.removeSent || !isWanted(member)
    : member.removeSent && (member.own?.reason?.code === 'member-removed' || hasJustExited(member));

/** Returns the voters that count towards etcd's quorum: Quorate's own, and unmanaged ones. */
export function countedVoters({
  members,
  unmanaged,
  memberList,
}: Pick<Assessment, 'members' | 'unmanaged' | 'memberList'>) {
  return {
    ours: members.filter(
      (it) => it.role === 'voter' && !isUnlisted(it, memberList) && !hasLeft(it, memberList),
    ),
    foreign: unmanaged.filter(({ learner }) => !learner),
  };
}

export function assess(cluster: Cluster, input: PlannerInput): Assessment {
  const observations = cluster.members
    .map((member) => freshObservation(member, input))
    .filter((observed) => observed !== undefined);
  const memberList = newestMemberList(cluster, observations);
  const listed = memberList?.members ?? [];
  const members = cluster.members.map((member) => observeMember(member, cluster, observations, input));
  const unmanaged = listed
    .filter((entry) => !members.some((member) => isListedAs(member, entry)))
    .map((entry) => ({ ...entry, ...memberHealth(entry.id, undefined, observations) }));
  const { ours, foreign } = countedVoters({ members, unmanaged, memberList });
  reviseCutOffs(ours, foreign, observations, cluster.health);
  return {
    cluster,
    input,
    members,
    observations,
    memberList,
    unmanaged,
    missing: members.filter((member) => !member.removeSent && isUnlisted(member, memberList)),
    leader: findLeader(observations),
    halt: checkHalt(cluster, input),
  };
}
