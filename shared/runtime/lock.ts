import { link, readFile, readlink, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { errnoCode, QuorateError } from '../contracts/errors.ts';
import { ifExists, isDiskFull } from './files.ts';
import { processStartId } from './processes.ts';

const lockPath = (folder: string) => join(folder, 'lock');

/** A lock is a file or, if the disk had no room for one, a symbolic link whose target is the text of the lock. */
const readLock = (path: string): Promise<string | undefined> =>
  ifExists(
    readlink(path).catch((error) =>
      errnoCode(error) === 'EINVAL' ? readFile(path, 'utf8') : Promise.reject(error),
    ),
  );

async function readLiveHolder(file: string): Promise<number | undefined> {
  const [, pid, startId] = /^(\d+) (.+)$/.exec((await readLock(file)) ?? '') ?? [];
  return pid !== undefined && (await processStartId(Number(pid))) === startId ? Number(pid) : undefined;
}

/** Returns the pid of the live process that has locked a folder, if there is one. */
export const readLockHolder = (folder: string): Promise<number | undefined> =>
  readLiveHolder(lockPath(folder));

/** Removes a dead holder's lock. If another process has just replaced it with a live lock, that lock is put back. */
async function clearStale(path: string): Promise<void> {
  const taken = `${path}.${process.pid}.stale`;
  await ifExists(rename(path, taken));
  if ((await readLiveHolder(taken)) !== undefined) await rename(taken, path);
  await rm(taken, { force: true });
}

/** Creates the lock atomically, and fails with EEXIST if it exists. */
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

/**
 * Locks a folder for this process, and returns the function that unlocks it. A lock whose holder has died is taken
 * over.
 */
export async function lockFolder(folder: string): Promise<() => Promise<void>> {
  const path = lockPath(folder);
  const text = `${process.pid} ${await processStartId(process.pid)}`;
  for (;;) {
    try {
      await create(path, text);
      return () => rm(path, { force: true });
    } catch (error) {
      if (errnoCode(error) !== 'EEXIST') throw error;
    }
    const holder = await readLockHolder(folder);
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
