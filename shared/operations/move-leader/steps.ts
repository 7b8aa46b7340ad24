import type { ActionOf, StepDefinition } from '../step-definition.ts';

export const moveLeaderStep: StepDefinition<ActionOf<'move-leader'>> = {
  effect: 'none',
  executor: 'any-voter',
  describe: ({ host }) => `move leadership to ${host}`,
  needs: () => 'move-leader',
};
