import { peerUrlOf } from '../../contracts/address.ts';
import { isRunningStage } from '../../contracts/events.ts';
import type { EtcdStatus, Roster, RosterMember } from '../../contracts/report.ts';
import { TIMING } from '../../contracts/timing.ts';
import type { World } from '../model/planner-input.ts';
import { type Cluster, interrupts, isWanted, type Member } from '../model/state.ts';
import type { Assessment, Seen } from './assessment.ts';
import { reviseCutOffs } from './cut-off.ts';
import { judge, type Testimony, testimonyOf } from './evidence.ts';
import { haltOf } from './halt.ts';

function newestRoster(cluster: Cluster, testimonies: Testimony[]): Roster | undefined {
  let newest: Roster | undefined;
  for (const { observation, ageMs: reportAgeMs } of testimonies) {
    if (!observation.roster) continue;
    const { generation, members } = observation.roster;
    const ageMs = observation.roster.ageMs + reportAgeMs;
    if (generation >= cluster.membershipGeneration && ageMs < (newest?.ageMs ?? Infinity))
      newest = { generation, ageMs, members };
  }
  return newest;
}

/** The leader according to whoever knows of the highest term. */
function leaderOf(testimonies: Testimony[]): string | undefined {
  let latest: EtcdStatus | undefined;
  for (const { observation } of testimonies) {
    const { status, quorum } = observation;
    if (quorum && status?.leader && status.term > (latest?.term ?? -1)) latest = status;
  }
  return latest?.leader;
}

/** Whether an entry of etcd's list is this member. Until its add is confirmed, only its peer URL can tell. */
export function isListedAs(member: Member, entry: RosterMember): boolean {
  return member.id === undefined ? wasProposedAs(member, entry) : member.id === entry.id;
}

export const wasProposedAs = ({ proposed, placement }: Member, entry: RosterMember): boolean =>
  proposed && entry.learner && entry.name === '' && entry.peerUrl === (placement && peerUrlOf(placement));

function isReady({ drain, role, host, own, health, presence }: Seen, { fleet }: World): boolean {
  if (drain) return false;
  // With its agent silent, the executor's own look at the learner has to do.
  if (role === 'learner')
    return health === 'up' && (own ? own.status !== undefined && !own.comparing : presence === 'silent');
  return own?.ready === true && !fleet.hosts.get(host)?.drained;
}

function isInterrupted({ incarnation, sparedSince, own, presence }: Seen, { step }: Cluster): boolean {
  if (step?.action.member === incarnation && interrupts(step.action)) return true;
  // The lease on a step has run out by the time that its agent counts as silent.
  return sparedSince !== undefined && (own ? own.decision.generation < sparedSince : presence !== 'silent');
}

function see(member: Member, cluster: Cluster, testimonies: Testimony[], world: World): Seen {
  const own = testimonies.find((testimony) => testimony.member === member);
  const { presence, stranded } = world.host(member.host);
  const { health, because, downForMs, unreachableFrom } = judge(member.id, own, testimonies);
  // An agent that has its name back announces nothing new, so the log's stage may be that of the one in between.
  const outdated =
    own && member.announcer !== undefined && member.announcer !== world.fleet.hosts.get(member.host)?.agent;
  // This runs for every member at every report, and a spread of this many fields is the most costly thing in it.
  const seen: Seen = {
    incarnation: member.incarnation,
    clusterIncarnation: member.clusterIncarnation,
    host: member.host,
    witness: member.witness,
    operation: member.operation,
    unwantedSince: member.unwantedSince,
    role: member.role,
    id: member.id,
    placement: member.placement,
    placedAtSeq: member.placedAtSeq,
    registeredUrl: member.registeredUrl,
    formerUrls: member.formerUrls,
    founder: member.founder,
    proposed: member.proposed,
    nominated: member.nominated,
    condemned: member.condemned,
    drain: member.drain,
    evictions: member.evictions,
    certificateExpiresAt: member.certificateExpiresAt,
    launch: member.launch,
    fallback: member.fallback,
    sparedSince: member.sparedSince,
    announcer: member.announcer,
    reason: member.reason,
    version: member.version,
    hasStarted: member.hasStarted,
    hasVoted: member.hasVoted,
    history: member.history,
    stage: outdated ? own.observation.stage : member.stage,
    own: own?.observation,
    presence,
    stranded,
    health,
    because,
    downForMs,
    unreachableFrom,
    ready: false,
    interrupted: false,
  } satisfies Record<keyof Seen, unknown>;
  seen.ready = isReady(seen, world);
  seen.interrupted = isInterrupted(seen, cluster);
  return seen;
}

const isUnlisted = ({ id }: Member, roster: Roster | undefined): boolean =>
  roster !== undefined && id !== undefined && !roster.members.some((entry) => entry.id === id);

/** A removed etcd exits at once, which is heard of before its cause is, and before any new member list. */
function hasJustExited({ own, because, downForMs, unreachableFrom }: Seen): boolean {
  if (own && (own.reason || !isRunningStage(own.stage))) return false;
  const unanswered = because !== undefined && because !== 'cut-off' && unreachableFrom.length > 0;
  return (because === 'not-running' || unanswered) && downForMs < TIMING.steadyMs;
}

/** Whether its removal has gone through by all signs, although the log has yet to say so. */
export const hasLeft = (member: Seen, roster: Roster | undefined): boolean =>
  isUnlisted(member, roster)
    ? member.condemned || !isWanted(member)
    : member.condemned && (member.own?.reason?.code === 'member-removed' || hasJustExited(member));

/** The voters that etcd counts: Quorate's own, and those that somebody else added. */
export function votersIn({
  members,
  strangers,
  roster,
}: Pick<Assessment, 'members' | 'strangers' | 'roster'>) {
  return {
    ours: members.filter((it) => it.role === 'voter' && !isUnlisted(it, roster) && !hasLeft(it, roster)),
    foreign: strangers.filter(({ learner }) => !learner),
  };
}

export function assess(cluster: Cluster, world: World): Assessment {
  const testimonies = cluster.members
    .map((member) => testimonyOf(member, world))
    .filter((testimony) => testimony !== undefined);
  const roster = newestRoster(cluster, testimonies);
  const listed = roster?.members ?? [];
  const members = cluster.members.map((member) => see(member, cluster, testimonies, world));
  const strangers = listed
    .filter((entry) => !members.some((member) => isListedAs(member, entry)))
    .map((entry) => ({ ...entry, ...judge(entry.id, undefined, testimonies) }));
  const { ours, foreign } = votersIn({ members, strangers, roster });
  reviseCutOffs(ours, foreign, testimonies, cluster.health);
  return {
    cluster,
    world,
    members,
    testimonies,
    roster,
    strangers,
    missing: members.filter((member) => !member.condemned && isUnlisted(member, roster)),
    leader: leaderOf(testimonies),
    halt: haltOf(cluster, world),
  };
}
