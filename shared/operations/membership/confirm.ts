import type { ClusterEvent } from '../../contracts/events.ts';
import { completion, type Rule } from '../../domain/engine/rule.ts';
import { isListedAs } from '../../domain/health/assess.ts';
import type { Assessment, ObservedMember } from '../../domain/health/assessment.ts';
import { hasHadUrl, isWanted, memberRef } from '../../domain/model/state.ts';

/** Returns the event for a change of a member that etcd's member list shows and the log does not. */
function unrecordedChange(
  member: ObservedMember,
  { cluster, memberList }: Assessment,
): ClusterEvent | undefined {
  const ref = memberRef(member);
  const entry = memberList?.members.find((listed) => isListedAs(member, listed));
  if (member.role === 'none' && entry) return { type: 'membership.admitted', ...ref, memberId: entry.id };
  if (member.role === 'none') {
    // An add that takes effect even later than this leaves a stray learner, which `removeLateLearner` removes.
    const neverAdded = !member.addSent || (memberList && cluster.step?.action.member !== member.incarnation);
    return !isWanted(member) && neverAdded ? { type: 'membership.departed', ...ref } : undefined;
  }
  if (!entry) return memberList && !isWanted(member) ? { type: 'membership.departed', ...ref } : undefined;
  if (member.role === 'learner' && !entry.learner) return { type: 'membership.promoted', ...ref };
  if (entry.peerUrl !== member.registeredUrl && hasHadUrl(member, entry.peerUrl)) {
    return { type: 'membership.readdressed', ...ref, peerUrl: entry.peerUrl };
  }
  return undefined;
}

/**
 * Records what has happened in etcd. A step is not done because a call returned, nor failed because it did not. Only
 * the member list decides, which is why a lost reply or a crash at any point does no harm.
 */
export const confirmMembership: Rule = (assessment) => {
  const { step } = assessment.cluster;
  for (const member of assessment.members) {
    const change = unrecordedChange(member, assessment);
    if (!change) continue;
    const closes = step?.action.member === member.incarnation;
    return closes ? [change, completion(step)] : [change];
  }
  return [];
};
