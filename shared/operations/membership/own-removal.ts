import type { Action, Step } from '../../contracts/steps.ts';
import { checkCapabilities, hostNeeds } from '../../domain/engine/capabilities.ts';
import { guard } from '../../domain/engine/guard.ts';
import { hasLeft } from '../../domain/health/assess.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { currentMembership } from '../../domain/health/membership.ts';
import { stepDownBefore } from './steps.ts';

/**
 * Whether a member's own agent should execute its removal, which lets it finish its clients' calls first. That stops
 * the member, so the guard has to allow a stop as well.
 */
export function canRemoveItself(action: Action, assessment: Assessment): boolean {
  const member = assessment.members.find(({ incarnation }) => incarnation === action.member);
  return (
    action.kind === 'remove' &&
    !action.ifUnreachable &&
    member?.role === 'voter' &&
    member.health === 'up' &&
    member.own?.quorum === true &&
    !member.witness &&
    !member.drain &&
    !checkCapabilities(
      ['remove-own-member', ...hostNeeds(member.host, assessment.cluster)],
      [member.host],
      assessment.input,
    ) &&
    !guard(stepDownBefore(action), currentMembership(assessment))
  );
}

/**
 * Whether an open removal stays with the member's own agent. It goes to another voter's at the first obstacle, since
 * what is wrong with that host may be the reason why it leaves.
 */
export function keepsOwnRemoval(step: Step, assessment: Assessment): boolean {
  const member = assessment.members.find(({ incarnation }) => incarnation === step.executor);
  if (!member?.own || (member.own.step?.id === step.id && member.own.step.reason)) return false;
  return hasLeft(member, assessment.memberList) || canRemoveItself(step.action, assessment);
}
