import type { ActionOf, StepDefinition } from '../step-definition.ts';

export const defragStep: StepDefinition<ActionOf<'defrag'>> = {
  effect: 'pauses',
  gerund: 'defragmenting',
  participle: 'defragmented',
  executor: 'own-agent',
  describe: ({ host }) => `defragment ${host}`,
  describeInFull: ({ host, compact }) => `${compact ? 'compact the history, and ' : ''}defragment ${host}`,
};
