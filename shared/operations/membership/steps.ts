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
  describe: ({ host }) => `remove ${host}`,
};
