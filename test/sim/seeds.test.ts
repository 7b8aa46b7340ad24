import { expect, test } from 'vitest';
import { Child } from '../support/process.ts';

/** An even seed runs maintenance on a cluster, and takes twice as long as an odd one. */
const FIXED = Array.from({ length: 300 }, (_, index) => index + 1).filter(
  (seed) => seed % 2 === 1 || seed <= 100,
);
/**
 * Each of these seeds has failed once. What a seed does changes with the product and with the generator, so the lasting
 * record of each bug is in `findings.test.ts`.
 */
const KEPT = [
  128, 146, 172, 202, 238, 249, 424, 498, 640, 1012, 1054, 1068, 1362, 1612, 2299, 2652, 2676, 2810, 2818,
  2984, 3287, 3318, 3428, 3758, 4695, 4822, 4965, 5499, 5746, 6216, 6730, 7046, 7051, 7103, 8503, 8659, 8954,
  9246, 9581, 11804, 15139, 15365, 15742, 17428, 22733, 24712, 27120, 30438, 31128, 35558, 51437, 54306,
  62558, 62584, 63694, 64256, 64526, 65337, 65362, 65584, 67404, 68158, 70322, 72240, 72320, 74900, 76369,
  82752, 86525, 87637, 90675, 90864, 92974, 93722, 93888, 94134, 94656, 95194, 96360, 96726, 99668, 100246,
  102596, 103424, 115424, 116540, 117966, 121948,
];

/** The first seeds of `--import`, and some that have failed. `import-findings.test.ts` has the lasting record. */
const IMPORTS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 32, 47, 94, 117, 307, 862, 1821, 1959];

/** The first seeds of `--autopilot`, and some that have failed. `autopilot.test.ts` has the lasting record. */
const AUTOPILOT = [...Array.from({ length: 40 }, (_, index) => index + 1), 88, 1282, 1292, 1420, 2626];

/** A large young generation is faster, since nearly all that a run allocates is short-lived. */
const FAST = ['--max-semi-space-size=32', '--min-semi-space-size=32', '--single-threaded-gc'];

// Bundled and in a process of its own, the simulator runs much faster than under vitest's module loader.
test.for([
  [`${FIXED.length} fixed seeds, and all that ever failed,`, [], [...FIXED, ...KEPT]],
  ['the seeds of the import', ['--import'], IMPORTS],
  ['the seeds of the autopilot', ['--autopilot'], AUTOPILOT],
] as const)('%s break no rule', { timeout: 600_000 }, async ([, flags, list], { onTestFinished }) => {
  const seeds = new Set(list);
  const child = new Child(
    [process.execPath, ...FAST, 'dist/tools/sim.js', ...flags, '--seed', [...seeds].join()],
    process.env,
  );
  onTestFinished(() => void child.stop());
  const { code, stdout, stderr } = await child.exited;
  expect(code, stdout + stderr).toBe(0);
  expect(stdout).toContain(`${seeds.size} runs from seed 1, 0 failed`);
});
