import { expect, test } from 'vitest';
import { Child } from '../support/process.ts';
import { report, simulate } from './simulate.ts';

const FIXED = 200;
/** Each of these has failed once. */
const REGRESSIONS = [
  23, 31, 32, 44, 51, 62, 85, 89, 126, 136, 151, 161, 180, 193, 199, 220, 227, 249, 258, 269,
];

// Bundled and in a process of its own, the simulator runs much faster than under vitest's module loader.
test(`the first ${FIXED} seeds break no rule`, { timeout: 600_000 }, async ({ onTestFinished }) => {
  const child = new Child([process.execPath, 'scripts/tool.mjs', 'sim', '--runs', `${FIXED}`], process.env);
  onTestFinished(() => void child.stop());
  const { code, stdout, stderr } = await child.exited;
  expect(code, stdout + stderr).toBe(0);
  expect(stdout).toContain(`${FIXED} runs from seed 1, 0 failed`);
});

test.for(REGRESSIONS.filter((seed) => seed > FIXED))('seed %i breaks no rule', async (seed) => {
  const run = await simulate(seed);
  expect(run.violations, report(run)).toEqual([]);
});

test('a seed gives the same run every time, and another seed another', async () => {
  const [first, again, other] = [await simulate(7), await simulate(7), await simulate(8)];
  expect(again.transcript()).toEqual(first.transcript());
  expect(other.transcript()).not.toEqual(first.transcript());
});
