import { describe, expect, test } from 'vitest';
import * as mutants from './import-mutants.ts';
import * as scenarios from './import-scenarios.ts';

/** Each row has a name, a scenario, how the view ends, and its mutants with the rule that each breaks. */
const CASES = [
  [
    'an observed cluster with a learner',
    scenarios.observedLearner,
    { phase: 'observing', taken: [] },
    [
      [mutants.managesTheObserved, 'an observed cluster is left alone'],
      [mutants.mixesUpMembers, 'a member keeps its id'],
    ],
  ],
  [
    'a takeover',
    scenarios.takeOver,
    { phase: 'finished', taken: scenarios.THREE },
    [
      [mutants.onlyKillsTheProcess, 'one etcd runs on a data folder'],
      [mutants.copiesTheData, 'no acknowledged write is lost'],
      [mutants.endsAfterOneMember, 'done means done'],
    ],
  ],
  [
    'a takeover of slow members',
    scenarios.slowTakeover,
    { phase: 'finished' },
    [[mutants.movesOnAtTheStop, 'one member changes hands at a time']],
  ],
  [
    'a member that fails under its agent',
    scenarios.failsUnderAgent,
    { phase: 'observing', taken: [] },
    [[mutants.keepsTheData, 'one supervisor runs each member']],
  ],
  ['a takeover that is cancelled', scenarios.cancelled, { phase: 'observing', taken: [] }, []],
] as const;

describe.for(CASES)('%s', ([, scenario, imported, caught]) => {
  test('ends well with the real parts', async () => {
    const { violations, transcript, view } = await scenario();
    expect(violations, transcript.join('\n')).toEqual([]);
    expect(view.imported).toMatchObject(imported);
  });

  for (const [mutant, rule] of caught) {
    test(`is caught with a part that breaks the rule: ${rule}`, async () => {
      const { violations, transcript } = await scenario(mutant);
      expect(violations[0] ?? '', transcript.join('\n')).toMatch(`${rule}: `);
    });
  }
});
