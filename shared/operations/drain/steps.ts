import type { ActionOf, StepDefinition } from '../step-definition.ts';

export const stepDownStep: StepDefinition<ActionOf<'step-down'>> = {
  effect: 'stops',
  gerund: 'stopping',
  executor: 'own-agent',
  describe: ({ host }) => `move leadership off ${host} and stop it`,
};
