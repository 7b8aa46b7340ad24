import type { Action } from '../../contracts/steps.ts';
import type { Rule, StepRule } from '../../domain/engine/rule.ts';
import { type Member, memberRef } from '../../domain/model/state.ts';

export const stepDownAction = (member: Member): Action | undefined =>
  member.id === undefined
    ? undefined
    : {
        kind: 'step-down',
        ...memberRef(member),
        memberId: member.id,
        allowDowntime: member.drain?.allowDowntime ?? false,
      };

/** Stops a drained member. Its agent checks once more that the rest hold a quorum, and moves leadership off it. */
export const stepDown: StepRule = ({ members }) => {
  const due = members.filter(({ drain, role }) => drain && !drain.halted && role !== 'none');
  const member = due.find(({ drain }) => drain?.allowDowntime) ?? due[0];
  return member && stepDownAction(member);
};

/** A drained member that is not running costs nothing to stop, so it is only told not to start again. */
export const haltStopped: Rule = ({ members }) =>
  members.flatMap((member) =>
    member.drain && !member.drain.halted && member.because === 'not-running'
      ? { type: 'membership.halted', ...memberRef(member) }
      : [],
  );
