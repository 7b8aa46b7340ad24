import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { errnoCode, type Reason } from '../../../../shared/contracts/errors.ts';
import { readProcFile } from '../../../../shared/runtime/processes.ts';
import { shellQuote } from '../../../../shared/terminal/print.ts';
import type { ProcessSample } from '../../ports.ts';
import { findCgroups, findCounter, readCgroupFile } from './cgroups.ts';

/** The system calls with which etcd waits for its disk, by their numbers on this architecture. */
const SYNC_CALLS: Partial<Record<string, string>> =
  process.arch === 'x64'
    ? { 74: 'fsync', 75: 'fdatasync' }
    : process.arch === 'arm64'
      ? { 82: 'fsync', 83: 'fdatasync' }
      : {};

interface Thread {
  /** Its folder under /proc. */
  path: string;
  /** `D` is an uninterruptible wait, `T` a stop by a signal, and `t` a stop by a tracer. */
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
    if (['ENOENT', 'ESRCH', 'EACCES', 'EPERM'].includes(errnoCode(error) ?? '')) return [];
    throw error;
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

function describeDiskWait({ path, state }: Thread): ProcessSample['diskWaits'] {
  if (state !== 'D' && state !== 't') return [];
  const call = SYNC_CALLS[readProcFile(`${path}/syscall`)?.split(' ')[0] ?? ''];
  if (state === 't' && !call) return [];
  const symbol = state === 'D' ? /^[a-z_]\w*/i.exec(readProcFile(`${path}/wchan`) ?? '')?.[0] : undefined;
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
