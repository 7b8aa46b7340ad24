import { expect, test } from 'vitest';
import { report, simulate } from './simulate.ts';

/** Each of these has failed once. */
const REGRESSIONS = [23, 31, 32, 44, 51, 62, 85, 89, 126, 136, 151, 180, 193, 199, 227];
const FIXED = Array.from({ length: 200 }, (_, index) => index + 1);

test.for([...new Set([...FIXED, ...REGRESSIONS])])('seed %i breaks no rule', async (seed) => {
  const run = await simulate(seed);
  if (run.violations.length > 0) expect.fail(report(run));
  expect(run.transcript.some((line) => line.includes('calm'))).toBe(true);
});

test('a seed gives the same run every time, and another seed another', async () => {
  const [first, again, other] = [await simulate(7), await simulate(7), await simulate(8)];
  expect(again.transcript).toEqual(first.transcript);
  expect(other.transcript).not.toEqual(first.transcript);
});
