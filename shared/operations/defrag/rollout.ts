import type { Action } from '../../contracts/steps.ts';
import {
  eachMember,
  interruptionFields,
  isServing,
  type Phase,
  type RolloutDefinition,
} from '../../domain/engine/rollout/phases.ts';
import type { ObservedMember } from '../../domain/health/assessment.ts';
import { isFull } from '../../domain/health/verdict.ts';
import { memberRef, type RolloutState } from '../../domain/model/state.ts';

const defragAction = (member: ObservedMember, rollout: RolloutState): Action => ({
  kind: 'defrag',
  ...interruptionFields(member, rollout),
  compact: rollout.compact ?? false,
});

/** Clears the NOSPACE alarm, if there is one. The step may name any member. */
const clearAlarm: Phase = ({ full, members: [first] }) =>
  full && first?.id !== undefined ? { kind: 'disarm', ...memberRef(first), memberId: first.id } : undefined;

export const defragRollout: RolloutDefinition = {
  describe: ({ compact }) => (compact ? 'defrag, compacting first' : 'defrag'),
  phases: [eachMember(defragAction), clearAlarm],
  memberStep: defragAction,
  isMemberDone(member, _, { cluster: { step } }) {
    const progress = step?.action.kind === 'defrag' && member.own?.step?.id === step.id && member.own.step;
    return progress !== false && progress.state === 'done' && isServing(member);
  },
  isComplete: (assessment) => !isFull(assessment),
};
