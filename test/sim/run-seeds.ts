import { expect, test } from 'vitest';
import { Child } from '../support/process.ts';

/** A large young generation is faster, since nearly all that a run allocates is short-lived. */
const FAST = ['--max-semi-space-size=32', '--min-semi-space-size=32', '--single-threaded-gc'];

export const range = (first: number, last: number) =>
  Array.from({ length: last - first + 1 }, (_, index) => first + index);

/** Declares a test for each list of seeds. Bundled and in a process of its own, the simulator runs much faster. */
export const testSeeds = (rows: [name: string, flags: string[], seeds: number[]][]) =>
  test.for(rows)('%s break no rule', { timeout: 600_000 }, async ([, flags, list], { onTestFinished }) => {
    const seeds = new Set(list);
    const child = new Child(
      [process.execPath, ...FAST, 'dist/tools/sim.js', ...flags, '--seed', [...seeds].join()],
      process.env,
    );
    onTestFinished(() => void child.stop());
    const { code, stdout, stderr } = await child.exited;
    expect(code, stdout + stderr).toBe(0);
    expect(stdout).toContain(`${seeds.size} runs from seed ${list[0]}, 0 failed`);
  });
