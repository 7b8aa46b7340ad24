import type { ActionOf, StepDefinition } from '../step-definition.ts';

/** A defrag ends by clearing the NOSPACE alarm, and a repair clears the CORRUPT alarm. */
export const disarmStep: StepDefinition<ActionOf<'disarm'>> = {
  effect: 'none',
  executor: 'any-voter',
  describe: ({ alarm = 'NOSPACE' }) => `clear the ${alarm} alarm`,
  endsRollout: ({ alarm }) => alarm !== 'CORRUPT',
  // An older agent would drop the `alarm` field, clear NOSPACE alarms instead, and report the step as done.
  needs: ({ alarm }) => (alarm === 'CORRUPT' ? 'compare-data' : undefined),
  preview: ({ alarm }) => (alarm === 'CORRUPT' ? { canClearCorruptAlarm: false } : { full: false }),
};
