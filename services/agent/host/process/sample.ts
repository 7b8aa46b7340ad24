import { readdirSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { ignoreGoneOrForbidden, readProcFile } from '../../../../shared/runtime/processes.ts';
import { shellQuote } from '../../../../shared/terminal/print.ts';
import type { ProcessSample } from '../../ports.ts';
import { findCgroups, findCounter, readCgroupFile } from './cgroups.ts';

/** The system calls with which etcd waits for its disk, by architecture and number. */
const FILE_CALLS: Partial<Record<NodeJS.Architecture, Record<string, string>>> = {
  x64: { 1: 'write', 18: 'pwrite', 74: 'fsync', 75: 'fdatasync' },
  arm64: { 64: 'write', 68: 'pwrite', 82: 'fsync', 83: 'fdatasync' },
};

/** The kernel functions in which a thread waits uninterruptibly for memory or for a thaw, and not for a disk. */
const OTHER_WAITS = /mem_cgroup|reclaim|refrigerator/;

interface Thread {
  /** Its folder under /proc. */
  path: string;
  /** `S` is a sleep, `D` an uninterruptible wait, `T` a stop by a signal, and `t` a stop by a tracer. */
  state: string;
}

/** Returns no threads where there is no /proc, and for a process that is gone or hidden. */
function listThreads(pid: number): Thread[] {
  try {
    return readdirSync(`/proc/${pid}/task`).map((id) => {
      const path = `${pid}/task/${id}`;
      const stat = readProcFile(`${path}/stat`) ?? '';
      return { path, state: stat.charAt(stat.lastIndexOf(')') + 2) };
    });
  } catch (error) {
    return ignoreGoneOrForbidden(error) ?? [];
  }
}

/** Returns the outermost frozen control group, since thawing one inside it would change nothing. */
function findFreezer(pid: number): { folder: string; file: string; thawed: string } | undefined {
  for (const folder of findCgroups(pid, 'freezer').reverse()) {
    if (readCgroupFile(folder, 'cgroup.freeze')?.trim() === '1')
      return { folder, file: 'cgroup.freeze', thawed: '0' };
    if (readCgroupFile(folder, 'freezer.state')?.trim() === 'FROZEN')
      return { folder, file: 'freezer.state', thawed: 'THAWED' };
  }
  return undefined;
}

function explainFrozen(host: string, pid: number, threads: Thread[]): Reason | undefined {
  const frozen = (evidence: string, hint: string): Reason => ({
    code: 'etcd-unresponsive',
    host,
    message: `etcd on ${host} (pid ${pid}) is frozen, and does not answer: ${evidence}`,
    hint,
  });
  if (threads.length === 0) return undefined;
  if (threads.some(({ state }) => state === 'T'))
    return frozen(
      'the kernel shows it as stopped by a signal',
      `To let it go on, run there: kill -CONT ${pid}`,
    );
  if (threads.every(({ state }) => state === 't')) {
    const tracer = findCounter(readProcFile(`${pid}/status`), 'TracerPid');
    const act = tracer ? `Detach that debugger, or run there: kill ${tracer}` : 'Detach that debugger.';
    return frozen('the kernel shows it as stopped by a debugger', act);
  }
  const freezer = findFreezer(pid);
  return (
    freezer &&
    frozen(
      `its control group ${freezer.folder} is frozen`,
      `To let it go on, run there: echo ${freezer.thawed} > ${shellQuote(join(freezer.folder, freezer.file))}`,
    )
  );
}

/** Whether a descriptor is that of a file, and not of a socket, a pipe or a terminal. */
function isFile(path: string, descriptor: number): boolean {
  try {
    return /^\/(?!dev\/(pts|tty|console))/.test(readlinkSync(`/proc/${path}/fd/${descriptor}`));
  } catch (error) {
    return ignoreGoneOrForbidden(error) ?? false;
  }
}

function findFileCall(path: string): string | undefined {
  const [number = '', descriptor] = readProcFile(`${path}/syscall`)?.split(' ') ?? [];
  const call = FILE_CALLS[process.arch]?.[number];
  return call && isFile(path, Number(descriptor)) ? call : undefined;
}

/** On a file system in user space, a thread that waits for a file is in an ordinary sleep. */
function describeDiskWait({ path, state }: Thread): ProcessSample['diskWaits'] {
  if (!['D', 'S', 't'].includes(state)) return [];
  const call = findFileCall(path);
  if (state !== 'D' && !call) return [];
  const symbol = state === 'D' ? /^[a-z_]\w*/i.exec(readProcFile(`${path}/wchan`) ?? '')?.[0] : undefined;
  if (symbol && OTHER_WAITS.test(symbol)) return [];
  // The count of context switches stays the same for as long as the thread does not run.
  const switches = findCounter(readProcFile(`${path}/status`), 'voluntary_ctxt_switches');
  const where = call ? `in ${call}` : `in the kernel${symbol ? ` (${symbol})` : ''}`;
  return [{ id: `${path} ${switches}`, where }];
}

/** Reads only files that the kernel serves from memory. */
export function sampleProcess(host: string, pid: number): ProcessSample {
  const threads = listThreads(pid);
  return { frozen: explainFrozen(host, pid, threads), diskWaits: threads.flatMap(describeDiskWait) };
}
