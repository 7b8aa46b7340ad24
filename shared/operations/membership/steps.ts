import type { Step } from '../../contracts/steps.ts';
import type { ActionOf, StepDefinition } from '../step-definition.ts';

export const addLearnerStep: StepDefinition<ActionOf<'add-learner'>> = {
  effect: 'adds-learner',
  executor: 'any-voter',
  describe: ({ host }) => `add ${host} as a learner`,
};

export const promoteStep: StepDefinition<ActionOf<'promote'>> = {
  effect: 'adds-voter',
  gerund: 'promoting',
  executor: 'any-voter',
  describe: ({ host }) => `promote ${host} to voter`,
};

export const removeStep: StepDefinition<ActionOf<'remove'>> = {
  effect: 'removes',
  gerund: 'removing',
  executor: 'another-voter',
  needs: ({ ifUnreachable }) => ifUnreachable && 'remove-unreachable',
  describe: ({ host }) => `remove ${host}`,
};

/** The stop with which a member's own agent begins its removal. */
export const stepDownBefore = ({ member, host, memberId }: ActionOf<'remove'>): ActionOf<'step-down'> => ({
  kind: 'step-down',
  member,
  host,
  memberId,
  allowDowntime: false,
});

/** Whether a step is a removal that the leaving member's own agent executes. */
export const isOwnRemoval = ({ action, executor }: Step): boolean =>
  action.kind === 'remove' && executor === action.member;
