import type { ActionOf, StepDefinition } from '../step-definition.ts';

export const updatePeerStep: StepDefinition<ActionOf<'update-peer'>> = {
  effect: 'none',
  executor: 'any-voter',
  describe: ({ host }) => `register the new address of ${host}`,
};
