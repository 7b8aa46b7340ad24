import { link, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { errnoOf, QuorateError } from '../contracts/errors.ts';
import { ifExists } from './files.ts';
import { birthmarkOf } from './processes.ts';

const lockIn = (folder: string) => join(folder, 'lock');

async function holderIn(file: string): Promise<number | undefined> {
  const [, pid, birthmark] = /^(\d+) (.+)$/.exec((await ifExists(readFile(file, 'utf8'))) ?? '') ?? [];
  return pid !== undefined && (await birthmarkOf(Number(pid))) === birthmark ? Number(pid) : undefined;
}

/** The pid of the live process that holds a folder, if any does. */
export const holderOf = (folder: string): Promise<number | undefined> => holderIn(lockIn(folder));

/** Removes a dead holder's lock. Another process may have just done so and made its own, which is then put back. */
async function clearStale(path: string): Promise<void> {
  const taken = `${path}.${process.pid}.stale`;
  await ifExists(rename(path, taken));
  if ((await holderIn(taken)) !== undefined) await rename(taken, path);
  await rm(taken, { force: true });
}

/** Claims a folder for this process. A lock whose holder has died is taken over. Returns the function that frees it. */
export async function lockFolder(folder: string): Promise<() => Promise<void>> {
  const path = lockIn(folder);
  // Linked into place, so that nobody ever reads a lock that is still empty.
  const draft = `${path}.${process.pid}`;
  await writeFile(draft, `${process.pid} ${await birthmarkOf(process.pid)}`);
  try {
    for (;;) {
      try {
        await link(draft, path);
        return () => rm(path, { force: true });
      } catch (error) {
        if (errnoOf(error) !== 'EEXIST') throw error;
      }
      const holder = await holderOf(folder);
      if (holder !== undefined) {
        throw new QuorateError({
          code: 'folder-in-use',
          message: `${folder} is in use by process ${holder}`,
          hint: 'Stop that one first, or give this one another --dir.',
        });
      }
      await clearStale(path);
    }
  } finally {
    await rm(draft, { force: true });
  }
}
