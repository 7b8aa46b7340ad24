import type { ActionOf, StepDefinition } from '../step-definition.ts';

export const restartStep: StepDefinition<ActionOf<'restart'>> = {
  effect: 'restarts',
  gerund: 'restarting',
  participle: 'restarted',
  executor: 'own-agent',
  describe: ({ host }) => `restart ${host}`,
};
