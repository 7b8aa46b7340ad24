import type { Action, Step } from '../../contracts/steps.ts';
import { checkCapabilities, hostNeeds } from '../../domain/engine/capabilities.ts';
import { guard } from '../../domain/engine/guard.ts';
import { hasLeft } from '../../domain/health/assess.ts';
import type { Assessment, ObservedMember } from '../../domain/health/assessment.ts';
import { finishesCalls } from '../../domain/health/graceful-stop.ts';
import { currentMembership } from '../../domain/health/membership.ts';
import { stepDownBefore } from './steps.ts';

const isServing = ({ health, own }: ObservedMember): boolean => health === 'up' && own?.quorum === true;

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
    isServing(member) &&
    finishesCalls(member, assessment.cluster) &&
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
 * Whether an open removal stays with the member's own agent. It goes to another voter's at the first obstacle on that
 * host, since that may be the reason why it leaves. Another voter's failure is no such obstacle: the member may be
 * stopping already, and its agent would end it when the quorum needs its vote.
 */
export function keepsOwnRemoval(step: Step, assessment: Assessment): boolean {
  const member = assessment.members.find(({ incarnation }) => incarnation === step.executor);
  const reason = member?.own?.step?.id === step.id ? member.own.step.reason : undefined;
  if (!member?.own || (reason && reason.code !== 'etcd-settling')) return false;
  return hasLeft(member, assessment.memberList) || isServing(member);
}
