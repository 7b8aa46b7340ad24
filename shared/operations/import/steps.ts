import type { ActionOf, StepDefinition } from '../step-definition.ts';

export const takeOverStep: StepDefinition<ActionOf<'take-over'>> = {
  effect: 'restarts',
  gerund: 'taking over',
  participle: 'taken over',
  executor: 'own-agent',
  describe: ({ host }) => `take over ${host}`,
  describeInFull: ({ host }) =>
    `stop the old etcd on ${host} for good, and start the same member under its agent`,
  needs: () => 'import',
};

export const handBackStep: StepDefinition<ActionOf<'hand-back'>> = {
  effect: 'restarts',
  gerund: 'handing back',
  participle: 'handed back',
  executor: 'own-agent',
  describe: ({ host }) => `hand ${host} back to its old supervisor`,
  needs: () => 'import',
};
