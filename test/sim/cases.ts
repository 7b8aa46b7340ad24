import { describe, expect, test } from 'vitest';

/**
 * Declares two tests for each case: its scenario passes with the real parts, and breaks the given rule with the mutant.
 */
export const describeCases = (cases) =>
  describe.for(cases)('%s', ([, scenario, mutant, rule]) => {
    test('ends well with the real parts', async () => {
      const { violations, transcript, view } = await scenario();
      expect(violations, transcript.join('\n')).toEqual([]);
      expect(view).toMatchObject({ health: 'healthy', settled: true });
    });

    test('is caught when the failure is put back in', async () => {
      const { violations, transcript } = await scenario(mutant);
      expect(violations[0], transcript.join('\n')).toMatch(`${rule}: `);
    });
  });
