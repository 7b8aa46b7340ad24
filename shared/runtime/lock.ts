import { link, readFile, readlink, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { errnoOf, QuorateError } from '../contracts/errors.ts';
import { ifExists, isDiskFull } from './files.ts';
import { processStartId } from './processes.ts';

const lockIn = (folder: string) => join(folder, 'lock');

/** A lock is a file or, if the disk had no room for one, a symbolic link whose target is the text. */
const textOf = (path: string): Promise<string | undefined> =>
  ifExists(
    readlink(path).catch((error) =>
      errnoOf(error) === 'EINVAL' ? readFile(path, 'utf8') : Promise.reject(error),
    ),
  );

async function holderIn(file: string): Promise<number | undefined> {
  const [, pid, birthmark] = /^(\d+) (.+)$/.exec((await textOf(file)) ?? '') ?? [];
  return pid !== undefined && (await processStartId(Number(pid))) === birthmark ? Number(pid) : undefined;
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

/** Makes the lock, whole in one step, and fails with EEXIST if there is one. */
async function create(path: string, text: string): Promise<void> {
  const draft = `${path}.${process.pid}`;
  try {
    await writeFile(draft, text);
    await link(draft, path);
  } catch (error) {
    if (!isDiskFull(error)) throw error;
    await rm(draft, { force: true });
    // A link this short is kept in its inode, and so needs no free block.
    await symlink(text, path);
  } finally {
    await rm(draft, { force: true });
  }
}

/** Claims a folder for this process. A lock whose holder has died is taken over. Returns the function that frees it. */
export async function lockFolder(folder: string): Promise<() => Promise<void>> {
  const path = lockIn(folder);
  const text = `${process.pid} ${await processStartId(process.pid)}`;
  for (;;) {
    try {
      await create(path, text);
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
}
