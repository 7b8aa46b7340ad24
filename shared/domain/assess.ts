import { peerUrlOf } from '../contracts/address.ts';
import type { Reason } from '../contracts/errors.ts';
import type { Observation, Roster, RosterMember } from '../contracts/report.ts';
import { type Judgement, judge, type Testimony, testimonyOf } from './evidence.ts';
import { haltOf } from './halt.ts';
import type { Cluster, Member } from './state.ts';
import type { Hearing, World } from './world.ts';

/** A member, and what the evidence says of it. */
export interface Seen extends Member, Judgement {
  presence: Hearing['presence'];
  own: Observation | undefined;
  stranded: Reason | undefined;
}

/** In etcd's list, but not put there by Quorate. */
export type Stranger = RosterMember & Judgement;

/** A cluster's logged state, joined with all fresh evidence. Planner, views and gates all start from this. */
export interface Assessment {
  cluster: Cluster;
  world: World;
  members: Seen[];
  testimonies: Testimony[];
  /** The newest member list that shows every change confirmed so far. */
  roster: Roster | undefined;
  strangers: Stranger[];
  /** Members that etcd's list has lost although nobody asked for that. */
  missing: Seen[];
  /** The etcd id of the leader. */
  leader: string | undefined;
  /** Why no change may be made to this cluster at all. */
  halt: Reason | undefined;
}

function newestRoster(cluster: Cluster, testimonies: Testimony[]): Roster | undefined {
  return testimonies
    .flatMap(({ observation: { roster }, ageMs }) =>
      roster ? { ...roster, ageMs: roster.ageMs + ageMs } : [],
    )
    .filter(({ generation }) => generation >= cluster.membershipGeneration)
    .sort((a, b) => a.ageMs - b.ageMs)[0];
}

/** The leader according to whoever knows of the highest term. */
function leaderOf(testimonies: Testimony[]): string | undefined {
  return testimonies
    .flatMap(({ observation: { status, quorum } }) => (quorum && status?.leader ? status : []))
    .sort((a, b) => b.term - a.term)[0]?.leader;
}

/** Whether an entry of etcd's list is this member. Until its add is confirmed, only its peer URL can tell. */
export function isListedAs(member: Member, entry: RosterMember): boolean {
  return member.id === undefined ? wasProposedAs(member, entry) : member.id === entry.id;
}

export const wasProposedAs = ({ proposed, placement }: Member, entry: RosterMember): boolean =>
  proposed && entry.learner && entry.name === '' && entry.peerUrl === (placement && peerUrlOf(placement));

export function assess(cluster: Cluster, world: World): Assessment {
  const testimonies = cluster.members.flatMap((member) => testimonyOf(member, world) ?? []);
  const roster = newestRoster(cluster, testimonies);
  const listed = roster?.members ?? [];
  const members = cluster.members.map((member): Seen => {
    const own = testimonies.find((testimony) => testimony.member === member);
    const { presence, stranded } = world.host(member.host);
    // An agent that has its name back announces nothing new, so the log's stage may be that of the one in between.
    const outdated =
      own && member.announcer !== undefined && member.announcer !== world.fleet.hosts.get(member.host)?.agent;
    // Faster than a spread, on the hottest line of the controller and the projector.
    return Object.assign(
      { presence, stranded, own: own?.observation },
      member,
      judge(member.id, own, testimonies),
      outdated ? { stage: own.observation.stage } : undefined,
    );
  });
  return {
    cluster,
    world,
    members,
    testimonies,
    roster,
    strangers: listed
      .filter((entry) => !members.some((member) => isListedAs(member, entry)))
      .map((entry) => ({ ...entry, ...judge(entry.id, undefined, testimonies) })),
    missing: members.filter(
      ({ id, condemned }) =>
        roster && id !== undefined && !condemned && !listed.some((entry) => entry.id === id),
    ),
    leader: leaderOf(testimonies),
    halt: haltOf(cluster, world),
  };
}
