import { lstat, mkdir, mkdtemp, readdir, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { ifExists, withFile } from '../runtime/files.ts';
import { PROGRAMS, type Program } from './programs.ts';

const SCRATCH_PREFIX = '.fetch-';
/** No fetch lasts this long, so an older scratch folder was left by a process that was killed. */
const ABANDONED_AFTER_MS = 24 * 60 * 60_000;

function cacheDir(env: NodeJS.ProcessEnv): string {
  if (env.QUORATE_CACHE) return resolve(env.QUORATE_CACHE);
  // The XDG specification says to ignore a relative path.
  if (env.XDG_CACHE_HOME && isAbsolute(env.XDG_CACHE_HOME)) return join(env.XDG_CACHE_HOME, 'quorate');
  return resolve(env.HOME || homedir(), '.cache', 'quorate');
}

/** Each platform has its own folder, because a home folder may be shared with a container or another machine. */
export function cachedPath(program: Program, env: NodeJS.ProcessEnv): string {
  return join(cacheDir(env), `${process.platform}-${process.arch}`, program);
}

/**
 * Runs `work` with a scratch folder. The folder lies inside the cache, so that a file can be renamed into place from
 * it.
 */
export const withScratch = <T>(env: NodeJS.ProcessEnv, work: (dir: string) => Promise<T>): Promise<T> =>
  withScratchIn(cacheDir(env), work);

export async function withScratchIn<T>(parent: string, work: (dir: string) => Promise<T>): Promise<T> {
  await mkdir(parent, { recursive: true });
  await removeAbandoned(parent);
  const scratch = await mkdtemp(join(parent, SCRATCH_PREFIX));
  try {
    return await work(scratch);
  } finally {
    await rm(scratch, { recursive: true, force: true, maxRetries: 3 });
  }
}

/**
 * Moves a program into the cache. It appears whole or not at all, so processes that fetch at the same time need no
 * lock.
 */
export async function storeInCache(program: Program, file: string, env: NodeJS.ProcessEnv): Promise<string> {
  const target = cachedPath(program, env);
  const { companion } = PROGRAMS[program];
  await mkdir(dirname(target), { recursive: true });
  // The companion is moved first, because nothing is fetched again once the program itself is there.
  if (companion)
    await ifExists(syncAndRename(join(dirname(file), companion), join(dirname(target), companion)));
  await syncAndRename(file, target);
  return target;
}

/** Renames a file once all of it is on disk. */
export async function syncAndRename(file: string, target: string): Promise<void> {
  await withFile(file, (handle) => handle.sync());
  await rename(file, target);
}

async function removeAbandoned(parent: string): Promise<void> {
  const names = (await readdir(parent)).filter((name) => name.startsWith(SCRATCH_PREFIX));
  // Another process may be removing the same folder, and that must not fail this fetch.
  await Promise.allSettled(
    names.map(async (name) => {
      const { mtimeMs } = await lstat(join(parent, name));
      if (Date.now() - mtimeMs > ABANDONED_AFTER_MS) await rm(join(parent, name), { recursive: true });
    }),
  );
}
