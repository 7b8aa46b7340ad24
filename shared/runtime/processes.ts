import { execFile } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { errnoCode } from '../contracts/errors.ts';
import { mapAll } from './map-in-order.ts';

const HAS_PROC = existsSync('/proc/self/stat');
/** This stays well under the usual limit on open files. */
const FILES_AT_ONCE = 128;

/** A process can end between being listed and being read, and another user's process may not be readable. */
export function ignoreGoneOrForbidden(error: unknown): undefined {
  if (['ENOENT', 'ESRCH', 'EACCES', 'EPERM'].includes(errnoCode(error) ?? '')) return undefined;
  throw error;
}

/**
 * Reads a file that the kernel serves from memory. The read is synchronous, so a disk that hangs the thread pool
 * cannot delay it.
 */
export function readProcFile(path: string): string | undefined {
  try {
    return readFileSync(`/proc/${path}`, 'utf8');
  } catch (error) {
    return ignoreGoneOrForbidden(error);
  }
}

/** `ps` exits 1 when it has nothing to list. */
const ps = (...args: string[]): Promise<string> =>
  promisify(execFile)('ps', args, { maxBuffer: 2 ** 26 }).then(
    ({ stdout }) => stdout.trim(),
    (error) => (error.code === 1 ? '' : Promise.reject(error)),
  );

/**
 * Returns an id that tells a live process from any other that had or will have its pid. It returns undefined if the
 * process is gone or is a zombie.
 */
export async function processStartId(pid: number): Promise<string | undefined> {
  if (!HAS_PROC) {
    const [, state, started] =
      /^(\S+)\s+(.*)$/.exec(await ps('-o', 'state=,lstart=', '-p', String(pid))) ?? [];
    return state?.startsWith('Z') ? undefined : started;
  }
  const stat = readProcFile(`${pid}/stat`);
  const bootId = readProcFile('sys/kernel/random/boot_id')?.trim() ?? '';
  // The fields are counted from the end of the program's name, which may itself hold spaces and brackets.
  const fields = stat?.slice(stat.lastIndexOf(')') + 2).split(' ');
  return !fields || fields[0] === 'Z' ? undefined : `${bootId}/${fields[19]}`;
}

/** Lists the live processes whose command line holds `text`, lowest pid first. Arguments are joined by spaces. */
export async function processesWith(text: string): Promise<{ pid: number; commandLine: string }[]> {
  const found: { pid: number; commandLine: string }[] = [];
  if (HAS_PROC) {
    const pids = (await readdir('/proc')).filter((name) => /^\d+$/.test(name)).map(Number);
    const read = async (pid: number) => {
      const args = await readFile(`/proc/${pid}/cmdline`, 'utf8').catch(ignoreGoneOrForbidden);
      return { pid, commandLine: args?.replaceAll('\0', ' ') ?? '' };
    };
    found.push(...(await mapAll(pids, FILES_AT_ONCE, read)));
  } else {
    const listing = await ps('-axww', '-o', 'pid=,args=');
    for (const [, pid, commandLine = ''] of listing.matchAll(/^\s*(\d+) (.*)$/gm))
      found.push({ pid: Number(pid), commandLine });
  }
  return found.filter(({ commandLine }) => commandLine.includes(text)).sort((a, b) => a.pid - b.pid);
}

/** Sends a signal to a process or, for a negative pid, to a process group. It returns false if there is none. */
export function signalProcess(pid: number, signal: NodeJS.Signals): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    if (errnoCode(error) === 'ESRCH') return false;
    throw error;
  }
}
