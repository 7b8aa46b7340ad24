import { access, constants, stat } from 'node:fs/promises';
import { delimiter, dirname, isAbsolute, join } from 'node:path';
import { cachedPath } from './cache.ts';
import type { Program } from './programs.ts';

/** Debian installs nats-server here, and leaves the folder off the PATH of everyone but root. */
const SBIN = '/usr/sbin';

/** Looks for a program on PATH, in /usr/sbin, and then in the cache. It runs nothing and uses no network. */
export async function locate(program: Program, env = process.env): Promise<string | undefined> {
  return (await findCopies(program, env))[0];
}

/** Finds every executable copy of a program, with the preferred one first. */
export const findCopies = (program: Program, env: NodeJS.ProcessEnv): Promise<string[]> =>
  findExecutables(program, programDirs(env));

/** Lists the folders in which programs are looked for, in order. */
export const programDirs = (env = process.env): string[] => [
  ...pathDirs(env),
  SBIN,
  dirname(cachedPath('etcd', env)),
];

/** Says whether a program exists and is executable. It is given by its path, or by a name on PATH. */
export const canRun = async (program: string, env = process.env): Promise<boolean> =>
  program.includes('/') ? isExecutable(program) : (await findExecutables(program, pathDirs(env))).length > 0;

/** Relative entries are skipped, because the choice of a server must not depend on the working folder. */
const pathDirs = (env: NodeJS.ProcessEnv): string[] =>
  (env.PATH ?? '').split(delimiter).filter((dir) => isAbsolute(dir));

async function findExecutables(name: string, dirs: string[]): Promise<string[]> {
  const files = [...new Set(dirs.map((dir) => join(dir, name)))];
  const verdicts = await Promise.all(files.map(isExecutable));
  return files.filter((_, index) => verdicts[index]);
}

async function isExecutable(file: string): Promise<boolean> {
  try {
    await access(file, constants.X_OK);
    return (await stat(file)).isFile();
  } catch {
    return false;
  }
}
