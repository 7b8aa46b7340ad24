import type { ActionOf, StepDefinition } from '../step-definition.ts';

export const cancelDowngradeStep: StepDefinition<ActionOf<'cancel-downgrade'>> = {
  effect: 'none',
  executor: 'own-agent',
  describe: () => 'cancel the downgrade that is enabled',
  needs: () => 'change-minor-version',
  preview: () => ({ downgradeSeenBy: undefined }),
};
