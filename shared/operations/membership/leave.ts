import type { Action } from '../../contracts/steps.ts';
import { type StepRule, wait } from '../../domain/engine/rule.ts';
import type { ObservedMember } from '../../domain/health/assessment.ts';
import { isWanted, memberRef } from '../../domain/model/state.ts';
import { joiningMembers } from './join.ts';
import { joinFirst } from './reasons.ts';

export const removeAction = (target: ObservedMember): Action | undefined =>
  target.id === undefined
    ? undefined
    : {
        kind: 'remove',
        ...memberRef(target),
        memberId: target.id,
        wasUp: target.health === 'up' || target.because === 'not-running',
        ifUnreachable: target.ifUnreachable,
      };

/**
 * Removes an unwanted member that does the cluster no good: a learner, or a voter that does not vote or holds other
 * data. One that the autopilot took for gone is next, so that the step's executor finds out whether it is.
 */
export const removeUnhealthy: StepRule = ({ members, mismatches }) => {
  const differs = (target: ObservedMember) =>
    mismatches.some(({ member }) => member.incarnation === target.incarnation);
  const leaving = members.filter((it) => !isWanted(it) && it.role !== 'none');
  const target =
    leaving.find((it) => it.role === 'learner' || it.health === 'down' || it.drain || differs(it)) ??
    leaving.find((it) => it.ifUnreachable);
  return target && removeAction(target);
};

/** Removes a working voter, but only after every join, so that the cluster is never smaller than it has to be. */
export const leave: StepRule = (membership) => {
  const leaving = membership.members.filter((it) => !isWanted(it) && it.role === 'voter');
  // The leader goes last, so that it cannot hand over to a member that leaves after it.
  const target = leaving.find(({ id }) => id !== membership.leader) ?? leaving[0];
  if (!target) return undefined;
  const joining = joiningMembers(membership).map(({ host }) => host);
  if (joining.length > 0)
    return wait(...leaving.map(({ host }) => joinFirst(membership.cluster, host, joining)));
  const successor = membership.members.find((it) => isWanted(it) && it.host === target.host);
  if (successor && successor.presence !== 'online') return wait();
  return removeAction(target);
};
