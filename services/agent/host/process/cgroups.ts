import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { errnoCode } from '../../../../shared/contracts/errors.ts';
import { readProcFile } from '../../../../shared/runtime/processes.ts';
import { pathAndAncestors } from '../mounts/paths.ts';

const ROOT = '/sys/fs/cgroup';

/** Returns the folders of a process's control group and of those above it, innermost first, in either version. */
export function findCgroups(pid: number, controller: 'cpu' | 'freezer' | 'memory' | 'pids'): string[] {
  const lines = [...(readProcFile(`${pid}/cgroup`) ?? '').matchAll(/^\d+:([^:]*):(\/.*)$/gm)];
  return lines.flatMap(([, controllers = '', path = '/']) => {
    if (controllers !== '' && !controllers.split(',').includes(controller)) return [];
    // Beside the hierarchies of version 1, that of version 2 is mounted at `unified`.
    const root = join(ROOT, controllers || (lines.length > 1 ? 'unified' : ''));
    return ['/', ...pathAndAncestors(path)].reverse().map((folder) => join(root, folder));
  });
}

/** Reads a control group's file, which the kernel serves from memory. Each version lacks the other's files. */
export function readCgroupFile(folder: string, name: string): string | undefined {
  try {
    return readFileSync(join(folder, name), 'utf8');
  } catch (error) {
    if (['ENOENT', 'ENODEV', 'EACCES', 'EPERM'].includes(errnoCode(error) ?? '')) return undefined;
    throw error;
  }
}

/** Returns the number that follows a name at the start of a line, as in `memory.stat` and `/proc/meminfo`. */
export function findCounter(text: string | undefined, name: string): number | undefined {
  const digits = new RegExp(`^${name}:?\\s+(\\d+)`, 'm').exec(text ?? '')?.[1];
  return digits === undefined ? undefined : Number(digits);
}
