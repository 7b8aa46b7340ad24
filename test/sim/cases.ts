import { describe, expect, test } from 'vitest';

/** Each case is a name, a scenario, a faulty part, and the rule whose judge must catch that part. */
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
