import type { ClusterEvent, Decision, MemberEvent } from '../../../contracts/events.ts';
import { TIMING } from '../../../contracts/timing.ts';
import type { Cluster, Departed, Member } from '../state.ts';

const RETIRED_KEPT = 32;
/**
 * Each ended incarnation adds a name to every member's certificates, so only this many are kept. One that still has a
 * voter that has not retired is kept as well.
 */
const ENDED_KEPT = 8;
/** A retired member keeps its last two events, so that a duplicate of either is still recognised. */
const MILESTONES_OF_RETIRED = 2;

/** The decision that an event belongs to, and its place in the log. */
export type EventContext = Pick<Decision, 'id' | 'at' | 'by' | 'operation' | 'command'> & {
  seq: number;
  generation: number;
};

export type EventAbout<Topic extends string> = Extract<ClusterEvent, { type: `${Topic}.${string}` }>;

export const updateMember = (
  members: Member[],
  incarnation: string,
  change: (member: Member) => Partial<Member>,
): Member[] =>
  members.map((member) => (member.incarnation === incarnation ? { ...member, ...change(member) } : member));

export const withMember = (
  cluster: Cluster,
  incarnation: string,
  change: (member: Member) => Partial<Member>,
): Cluster => ({ ...cluster, members: updateMember(cluster.members, incarnation, change) });

/** Moves members to the cluster's `departed` list, and trims the oldest retired members from it. */
export function depart(
  cluster: Cluster,
  leaving: Member[],
  { id, generation }: EventContext,
  details: (member: Member) => Pick<Departed, 'unannounced' | 'wasUp'> & Partial<Departed>,
): Cluster {
  const added = leaving.map(
    (member): Departed => ({
      ...member,
      decision: { id, generation },
      retired: member.placement === undefined,
      ...details(member),
    }),
  );
  const forgettable = cluster.departed.filter((member) => member.retired).slice(0, -RETIRED_KEPT);
  const withShortHistory = (member: Departed): Departed =>
    member.retired &&
    member.history.length > MILESTONES_OF_RETIRED &&
    !cluster.open.some((operation) => operation.id === member.operation)
      ? { ...member, history: member.history.slice(-MILESTONES_OF_RETIRED) }
      : member;
  return {
    ...cluster,
    members: cluster.members.filter((member) => !leaving.includes(member)),
    departed: [
      ...cluster.departed.filter((member) => !forgettable.includes(member)).map(withShortHistory),
      ...added,
    ],
  };
}

/**
 * Ends members together with their etcd cluster. They are never removed from its member list, so they get no `removed`
 * event.
 */
export function endMembers(
  cluster: Cluster,
  members: Member[],
  context: EventContext,
  released?: true,
): Cluster {
  // The incarnation does not end if it is released, or if these are only the founders of a cancelled restore.
  const ends =
    !released && members.some(({ clusterIncarnation }) => clusterIncarnation === cluster.incarnation);
  return depart(ends ? withEnding(cluster, context) : cluster, members, context, () => ({
    unannounced: false,
    wasUp: true,
    operation: context.operation,
    released,
  }));
}

/** Records that the cluster's current incarnation has ended, so that none of its members serves again. */
function withEnding(cluster: Cluster, { generation, at }: EventContext): Cluster {
  const { incarnation, bootstrap, members, departed, ended = [] } = cluster;
  if (!bootstrap) return cluster;
  const voters = members.filter((it) => it.role === 'voter' || it.promoteSent).map((it) => it.incarnation);
  const kept = ended.filter(
    (it, index) =>
      it.incarnation !== incarnation &&
      (index > ended.length - ENDED_KEPT ||
        departed.some((member) => !member.retired && it.voters.includes(member.incarnation))),
  );
  return {
    ...cluster,
    ended: [...kept, { incarnation, generation, clusterId: bootstrap.clusterId, at, voters }],
  };
}

/** Clears the work in progress, which means nothing once a cluster's members are gone. */
export const NO_TASKS = { step: undefined, rollout: undefined, successor: undefined, orders: [] };

/**
 * Marks a departed member that reports a vote well after its incarnation ended. The event may have been queued on its
 * host since before the end, so only its timestamp can tell. That is acceptable, because the result is only a warning.
 */
export function withLateVote(
  cluster: Cluster,
  { type, member, host, at }: MemberEvent,
  seq: number,
): Cluster | undefined {
  const ended = type === 'member.voter' && cluster.ended?.find(({ voters }) => voters.includes(member));
  const old = cluster.departed.find((it) => it.incarnation === member && it.host === host && !it.servedLate);
  if (!ended || !old || Date.parse(at) - Date.parse(ended.at) <= TIMING.standDownMs) return undefined;
  return {
    ...cluster,
    seq,
    departed: cluster.departed.map((it) => (it === old ? { ...it, servedLate: true } : it)),
  };
}
