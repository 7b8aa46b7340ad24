import { mkdtemp, readdir, readFile, rm, stat, truncate, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { test as base, expect } from 'vitest';
import {
  deleteLog,
  LOG_CAP_BYTES,
  openLog,
  readLastRun,
  trimLog,
} from '../../../../services/agent/etcd/log.ts';

const test = base.extend<{ log: string }>({
  log: async ({ task: _ }, use) => {
    const folder = await mkdtemp(join(tmpdir(), 'quorate-'));
    await use(join(folder, 'prod.log'));
    await rm(folder, { recursive: true });
  },
});

test('only the lines of the latest run are its last words, even after a run that ended in mid-line', async ({
  log,
}) => {
  expect(await readLastRun(log)).toEqual([]);
  const runs = fc.array(fc.array(fc.stringMatching(/^[a-z{][ -~]*$/)), { minLength: 1, maxLength: 3 });
  const holds = async (outputs) => {
    for (const lines of outputs) {
      const file = await openLog(log, '/usr/bin/etcd');
      await file.write(lines.join('\n')).finally(() => file.close());
    }
    expect(await readLastRun(log)).toEqual(outputs.at(-1));
  };
  await fc.assert(fc.asyncProperty(runs, holds), { seed: 2379, numRuns: 30 });
});

test('a log is trimmed from the cap on, and its end is kept in a file no larger than the cap', async ({
  log,
}) => {
  const holds = async (over) => {
    await deleteLog(log);
    await writeFile(log, '');
    await truncate(log, LOG_CAP_BYTES + over - 3);
    await writeFile(log, 'end', { flag: 'a' });
    await trimLog(log);
    expect((await stat(log)).size).toBe(over < 0 ? LOG_CAP_BYTES + over : 0);
    if (over < 0) return;
    const kept = await readFile(`${log}.1`);
    expect([kept.length, kept.subarray(-3).toString()]).toEqual([LOG_CAP_BYTES, 'end']);
  };
  const over = fc.integer({ min: -1000, max: LOG_CAP_BYTES });
  await fc.assert(fc.asyncProperty(over, holds), { seed: 2379, numRuns: 6, examples: [[-1], [0]] });
});

test('a running etcd writes on at the start of a trimmed log, and deleting leaves nothing', async ({
  log,
}) => {
  const file = await openLog(log, '/usr/bin/etcd');
  await file.write(Buffer.alloc(LOG_CAP_BYTES));
  await trimLog(log);
  await file.write('next\n').finally(() => file.close());
  expect(await readFile(log, 'utf8')).toBe('next\n');
  await deleteLog(log);
  expect(await readdir(dirname(log))).toEqual([]);
});
