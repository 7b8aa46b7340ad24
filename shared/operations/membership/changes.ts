import { type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { Goal } from '../../contracts/steps.ts';
import { type Cluster, isWanted, type Member, memberRef, wantedHosts } from '../../domain/model/state.ts';
import { unknownMember } from './reasons.ts';

export const unwant = (member: Member): ClusterEvent => ({
  type: 'membership.unwanted',
  ...memberRef(member),
});

export const keep = (member: Member): ClusterEvent => ({ type: 'membership.kept', ...memberRef(member) });

export const gone = (member: Member): Goal => ({ until: 'gone', ...memberRef(member) });

/** Whether a member's removal can still be cancelled. */
export const isKeepable = (member: Member): boolean =>
  !isWanted(member) && !member.removeSent && member.role === 'voter';

/** Returns all members, departed or not, that the cluster's current incarnation has had on a host. */
export const pastAndPresentMembers = (cluster: Cluster, host: string): Member[] =>
  [...cluster.departed, ...cluster.members].filter(
    (member) => member.host === host && member.clusterIncarnation === cluster.incarnation,
  );

export const notAMember = (cluster: Cluster, host: string): Refusal =>
  refuse(unknownMember(cluster.name, host, wantedHosts(cluster)));
