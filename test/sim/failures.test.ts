import { expect, test } from 'vitest';
import { describeCases } from './cases.ts';
import * as mutants from './mutants.ts';
import * as scenarios from './scenarios.ts';
import { simulate } from './simulate.ts';

const CASES = [
  ['slow quorum', scenarios.slowQuorum, mutants.waitsForAReply, 'stages mean one thing each'],
  ['slow join', scenarios.slowJoin(60_000), mutants.givesUpAfter50s, 'an operation has no budget'],
  [
    'missing disk',
    scenarios.missingDisk,
    mutants.ignoresTheMount,
    'nothing is written beneath a missing mount',
  ],
  ['stuck leaving', scenarios.stuckLeaving, mutants.forgetsLeavers, 'every cluster settles'],
  [
    'early gate',
    scenarios.earlyGate,
    mutants.gatesOnRunning,
    'a gate passes only if its conditions held together',
  ],
  ['an unsafe removal', scenarios.unsafeRemoval, mutants.hasNoGuard, 'the guard passes every step'],
  [
    'a freeze before a removal',
    scenarios.freezeBeforeRemoval,
    mutants.takesSilenceForAnswers,
    'never give up a quorum by choice',
  ],
  ['a long absence', scenarios.longAbsence, mutants.dropsTheSilent, 'nothing is removed unasked'],
  [
    'a wiped disk',
    scenarios.wipedAndCutOff,
    mutants.trustsAnyDisk,
    'an empty disk never starts under an old identity',
  ],
] as const;

describeCases(CASES);

test('a seed gives the same run every time, and another seed another', async () => {
  const [first, again, other] = [await simulate(8), await simulate(8), await simulate(7)];
  expect(again.transcript()).toEqual(first.transcript());
  expect(other.transcript()).not.toEqual(first.transcript());
});
