import { describe, expect, test } from 'vitest';
import * as mutants from './maintenance-mutants.ts';
import * as scenarios from './maintenance-scenarios.ts';

/**
 * Each row has a name, a scenario, a line that its transcript must have, and its mutants with the rule that each
 * breaks.
 */
const CASES = [
  [
    'a restart of slow members',
    scenarios.slowRestart,
    'done: restart',
    [[mutants.advancesOnStop, 'a rollout takes one voter at a time']],
  ],
  [
    'a restart after a package upgrade',
    scenarios.restartAfterAptUpgrade,
    'done: restart',
    [
      [mutants.endsAfterOneMember, 'done means done'],
      [mutants.runsWhatIsInstalled, 'only an upgrade changes a version'],
    ],
  ],
  ['a defrag', scenarios.defrag, 'done: defrag', [[mutants.overlooksTheLeader, 'a leader hands over first']]],
  [
    'an upgrade',
    scenarios.upgrade,
    'done: upgrade',
    [[mutants.skipsTheSnapshot, 'an upgrade takes a snapshot first']],
  ],
  [
    'snapshots',
    scenarios.snapshots,
    '(schedule)',
    [
      [mutants.reusesASnapshot, 'a snapshot holds what was acknowledged'],
      [mutants.prunesEverything, 'retention keeps the last snapshot, and all that were asked for'],
    ],
  ],
  [
    'a restore on another host',
    scenarios.restoreElsewhere,
    'done: restore',
    [
      [mutants.swapsAtOnce, 'nothing old is touched before the snapshot is verified'],
      [mutants.startsBeforeTheSwap, 'incarnations never mix'],
      [mutants.keepsTheRevision, 'a revision never goes back unasked'],
    ],
  ],
  [
    'a recovery with a survivor that lags',
    scenarios.unevenSurvivors,
    'done: recover',
    [[mutants.readsPositionsBackwards, 'recovery starts from the most advanced survivor']],
  ],
  [
    'a recovery while the majority returns',
    scenarios.majorityReturns,
    'operation.failed has-quorum',
    [[mutants.ignoresAQuorum, 'recovery never overrides a quorum that it can see']],
  ],
  [
    'a release',
    scenarios.release,
    'done: release',
    [[mutants.retiresTheReleased, 'a released member is left alone']],
  ],
] as const;

describe.for(CASES)('%s', ([, scenario, line, caught]) => {
  test('ends well with the real parts', async () => {
    const { violations, transcript } = await scenario();
    expect(violations, transcript.join('\n')).toEqual([]);
    expect(transcript.join('\n')).toContain(line);
  });

  for (const [mutant, rule] of caught) {
    test(`is caught with a part that breaks the rule: ${rule}`, async () => {
      const { violations, transcript } = await scenario(mutant);
      expect(violations[0] ?? '', transcript.join('\n')).toMatch(`${rule}: `);
    });
  }
});
