import type { ClusterEvent, Decision } from '../../contracts/events.ts';
import type { Cluster, Departed, Member } from '../state.ts';
import { clusterWith, memberWith } from './copy.ts';

const RETIRED_KEPT = 32;
/** Its `removed` and its agent's farewell, so that a copy of either is still told for one. */
const MILESTONES_OF_RETIRED = 2;

/** The decision that an event belongs to, and its place in the log. */
export type Context = Pick<Decision, 'id' | 'at' | 'by' | 'operation' | 'command'> & {
  seq: number;
  generation: number;
};

export type EventAbout<Topic extends string> = Extract<ClusterEvent, { type: `${Topic}.${string}` }>;

export const patch = (
  members: Member[],
  incarnation: string,
  change: (member: Member) => Partial<Member>,
): Member[] =>
  members.map((member) => (member.incarnation === incarnation ? memberWith(member, change(member)) : member));

export const withMember = (
  cluster: Cluster,
  incarnation: string,
  change: (member: Member) => Partial<Member>,
): Cluster => clusterWith(cluster, { members: patch(cluster.members, incarnation, change) });

export function depart(
  cluster: Cluster,
  leaving: Member[],
  { id, generation }: Context,
  manner: (member: Member) => Pick<Departed, 'unannounced' | 'wasUp'> & Partial<Departed>,
): Cluster {
  const added = leaving.map(
    (member): Departed => ({
      ...member,
      decision: { id, generation },
      retired: member.placement === undefined,
      ...manner(member),
    }),
  );
  const forgettable = cluster.departed.filter((member) => member.retired).slice(0, -RETIRED_KEPT);
  const abridged = (member: Departed): Departed =>
    member.retired &&
    member.history.length > MILESTONES_OF_RETIRED &&
    !cluster.open.some((operation) => operation.id === member.operation)
      ? { ...member, history: member.history.slice(-MILESTONES_OF_RETIRED) }
      : member;
  return clusterWith(cluster, {
    members: cluster.members.filter((member) => !leaving.includes(member)),
    departed: [...cluster.departed.filter((member) => !forgettable.includes(member)).map(abridged), ...added],
  });
}

/** Members that end together with their etcd cluster are never removed from its list, so none is announced as that. */
export const disband = (cluster: Cluster, members: Member[], context: Context, released?: true): Cluster =>
  depart(cluster, members, context, () => ({
    unannounced: false,
    wasUp: true,
    operation: context.operation,
    released,
  }));

/** What no longer means anything once a cluster's members are gone. */
export const NO_TASKS = { step: undefined, rollout: undefined, successor: undefined, orders: [] };
