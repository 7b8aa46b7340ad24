// Warns of the limits of the kernel that an etcd process is close to: open files, memory, tasks and connections.

import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { readProcFile } from '../../../../shared/runtime/processes.ts';
import { bytes } from '../../../../shared/runtime/words.ts';
import { shellQuote } from '../../../../shared/terminal/print.ts';
import { ifReadable } from '../mounts/paths.ts';
import { findCounter, readCgroupFile } from '../process/cgroups.ts';

/** A host's memory is often well used on purpose, so it gets a warning later than a limit does. */
const NEAR_PERCENT = { limit: 80, host: 95 };
/** Percentages are rounded to this step, because each new message causes a report. */
const STEP_PERCENT = 5;

/** Returns the share of a limit that is in use, if that is `least` or more. An unknown value is never near. */
function percentIfNear(
  used: number | undefined,
  limit: number | undefined,
  least = NEAR_PERCENT.limit,
): number | undefined {
  const percent = Math.floor(((used ?? 0) * 100) / (limit || Infinity) / STEP_PERCENT) * STEP_PERCENT;
  return percent >= least ? Math.min(100, percent) : undefined;
}

export async function openFilesWarning(host: string, pid: number): Promise<Reason | undefined> {
  const limit = findCounter(readProcFile(`${pid}/limits`), 'Max open files');
  const percent = percentIfNear((await ifReadable(readdir(`/proc/${pid}/fd`)))?.length, limit);
  if (percent === undefined || limit === undefined) return undefined;
  return {
    code: 'open-files-low',
    host,
    message: `etcd on ${host} uses ${percent}% of its limit of ${limit} open files`,
    hint: `At the limit it accepts no connection, and may exit. Look for a client that leaks connections, and raise LimitNOFILE= in the agent's unit. To raise the limit now, run there: prlimit --pid ${pid} --nofile=${limit * 4}`,
  };
}

/** Counts the memory that the kernel cannot take back. The cached pages of the database are not part of it. */
function readCgroupMemory(folder: string): { used: number; limit: number } {
  const stat = readCgroupFile(folder, 'memory.stat');
  const sum = (...names: string[]) =>
    names.reduce((total, name) => total + (findCounter(stat, name) ?? 0), 0);
  const v1Limit = readCgroupFile(folder, 'memory.limit_in_bytes');
  if (v1Limit !== undefined) return { used: sum('total_rss', 'total_shmem'), limit: Number(v1Limit) };
  const limits = ['memory.max', 'memory.high'].map(
    (name) => Number(readCgroupFile(folder, name)) || Infinity,
  );
  return { used: sum('anon', 'shmem'), limit: Math.min(...limits) };
}

export function memoryWarning(
  { host, cluster }: Pick<Assignment, 'host' | 'cluster'>,
  cgroups: string[],
): Reason | undefined {
  const low = (message: string, act: string): Reason => ({
    code: 'memory-low',
    host,
    message,
    hint: `The kernel kills or stalls etcd when memory runs out. ${act} To move the member to another host: quorate replace ${cluster} ${host} NEW`,
  });
  for (const folder of cgroups) {
    const { used, limit } = readCgroupMemory(folder);
    const percent = percentIfNear(used, limit);
    if (percent !== undefined)
      return low(
        `the control group of etcd on ${host}, ${folder}, uses ${percent}% of its ${bytes(limit)} of memory`,
        'Raise that limit, which is MemoryMax= in a systemd unit.',
      );
  }
  const info = readProcFile('meminfo');
  const [total = 0, available = total] = [findCounter(info, 'MemTotal'), findCounter(info, 'MemAvailable')];
  if (percentIfNear(total - available, total, NEAR_PERCENT.host) === undefined) return undefined;
  return low(
    `${host} has less than ${100 - NEAR_PERCENT.host}% of its ${bytes(total * 1024)} of memory available`,
    'Stop other programs there, or add memory.',
  );
}

export function tasksWarning(host: string, cgroups: string[]): Reason | undefined {
  for (const folder of cgroups) {
    const [used, limit] = ['pids.current', 'pids.max'].map((name) => Number(readCgroupFile(folder, name)));
    const percent = percentIfNear(used, limit);
    if (percent === undefined || limit === undefined) continue;
    return {
      code: 'tasks-low',
      host,
      message: `the control group of etcd on ${host}, ${folder}, uses ${percent}% of its limit of ${limit} tasks`,
      hint: `etcd exits when it cannot start a thread. Raise that limit, which is TasksMax= in a systemd unit. To raise it now, run there: echo ${limit * 4} > ${shellQuote(join(folder, 'pids.max'))}`,
    };
  }
  return undefined;
}

/** The tables that all of a host's programs share. The first number in the file `used` counts the entries. */
const KERNEL_TABLES = [
  {
    code: 'open-files-low',
    used: 'fs/file-nr',
    limit: 'fs/file-max',
    entries: 'open files',
    whenFull: 'etcd can open no file and accept no connection',
  },
  {
    code: 'connections-low',
    used: 'net/netfilter/nf_conntrack_count',
    limit: 'net/netfilter/nf_conntrack_max',
    entries: 'tracked connections',
    whenFull: 'the kernel drops new connections',
  },
] as const;

export const kernelTableWarnings = (host: string, read = readProcFile): Reason[] =>
  KERNEL_TABLES.flatMap(({ code, entries, whenFull, ...files }) => {
    const [used, limit] = [files.used, files.limit].map((it) => Number.parseInt(read(`sys/${it}`) ?? '', 10));
    const percent = percentIfNear(used, limit);
    if (percent === undefined || limit === undefined) return [];
    return {
      code,
      host,
      message: `${host} uses ${percent}% of its kernel's limit of ${limit} ${entries}`,
      hint: `At the limit ${whenFull}. Look for a program that leaks them. To raise the limit, run there: sysctl -w ${files.limit.replaceAll('/', '.')}=${limit * 4}`,
    };
  });

/** Returns how many processes the kernel has killed for lack of memory since it booted. */
export const countOomKills = (): number | undefined => findCounter(readProcFile('vmstat'), 'oom_kill');
