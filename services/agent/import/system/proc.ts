// Reads what Linux shows of a process under /proc.
import { readdir, readlink } from 'node:fs/promises';
import { basename } from 'node:path';
import * as z from 'zod';
import { processStartId } from '../../../../shared/runtime/processes.ts';
import { ifReadable, textIfReadable } from '../../host/mounts/paths.ts';

/** The kernel reports times in hundredths of a second on every architecture that etcd runs on. */
const TICK_MS = 10;

export const User = z.object({ uid: z.int(), gid: z.int(), groups: z.array(z.int()) });
export type User = z.infer<typeof User>;

/** What any user can see of a process. */
export interface ProcessSummary {
  pid: number;
  parent: number;
  name: string;
  argv: string[];
  user: User;
  /** Whether it has more than one uid, as a setuid program does. */
  isSetuid: boolean;
}

/** What only its own user and root can see of a process. */
export interface ProcessDetails extends ProcessSummary {
  startId: string;
  startedMs: number;
  env: Record<string, string>;
  exe: string;
  cwd: string;
  descriptors: Descriptor[];
}

export interface Descriptor {
  fd: number;
  target: string;
}

/** Splits cmdline or environ, in which every item ends with a NUL. */
export const splitItems = (text: string): string[] =>
  text === '' ? [] : text.replace(/\0$/, '').split('\0');

/** Of a variable that is repeated, Go takes the first. */
export const parseEnviron = (text: string): Record<string, string> =>
  Object.fromEntries(
    splitItems(text)
      .reverse()
      .flatMap((item) => {
        const equals = item.indexOf('=');
        return equals > 0 ? [[item.slice(0, equals), item.slice(equals + 1)]] : [];
      }),
  );

export function parseStatus(text: string): Omit<ProcessSummary, 'pid' | 'argv'> {
  const field = (name: string) => new RegExp(`^${name}:\t(.*)$`, 'm').exec(text)?.[1] ?? '';
  const numbers = (name: string) => (field(name).match(/\d+/g) ?? []).map(Number);
  const [uid = -1] = numbers('Uid');
  const [gid = -1] = numbers('Gid');
  const [parent = 0] = numbers('PPid');
  return {
    name: field('Name'),
    parent,
    user: { uid, gid, groups: numbers('Groups') },
    isSetuid: new Set(numbers('Uid')).size > 1,
  };
}

export async function readSummary(pid: number): Promise<ProcessSummary | undefined> {
  const [status, cmdline] = await Promise.all(
    ['status', 'cmdline'].map((it) => textIfReadable(`/proc/${pid}/${it}`)),
  );
  if (status === undefined || cmdline === undefined) return undefined;
  return { pid, argv: splitItems(cmdline), ...parseStatus(status) };
}

/** Returns the ancestors of a process, its parent first. */
export async function readAncestors({ parent }: ProcessSummary): Promise<ProcessSummary[]> {
  const found = parent > 0 ? await readSummary(parent) : undefined;
  return found ? [found, ...(await readAncestors(found))] : [];
}

export async function listDescriptors(pid: number): Promise<Descriptor[]> {
  const names = (await ifReadable(readdir(`/proc/${pid}/fd`))) ?? [];
  return Promise.all(
    names.map(async (fd) => ({
      fd: Number(fd),
      target: (await ifReadable(readlink(`/proc/${pid}/fd/${fd}`))) ?? '',
    })),
  );
}

const withoutDeleted = (target: string): string => target.replace(/ \(deleted\)$/, '');

/** Returns undefined if the process is gone, or if this user may not read it. */
export async function readDetails(pid: number): Promise<ProcessDetails | undefined> {
  const startId = await processStartId(pid);
  const [summary, environ, exe, cwd, descriptors, stat, system] = await Promise.all([
    readSummary(pid),
    textIfReadable(`/proc/${pid}/environ`),
    ifReadable(readlink(`/proc/${pid}/exe`)),
    ifReadable(readlink(`/proc/${pid}/cwd`)),
    listDescriptors(pid),
    textIfReadable(`/proc/${pid}/stat`),
    textIfReadable('/proc/stat'),
  ]);
  if (!startId || !summary || environ === undefined || !exe || !cwd || !stat) return undefined;
  if ((await processStartId(pid)) !== startId) return undefined;
  const ticks = Number(stat.slice(stat.lastIndexOf(')') + 2).split(' ')[19]);
  const bootMs = Number(/^btime (\d+)$/m.exec(system ?? '')?.[1]) * 1000;
  return {
    ...summary,
    startId,
    startedMs: bootMs + ticks * TICK_MS,
    env: parseEnviron(environ),
    exe: withoutDeleted(exe),
    cwd,
    descriptors,
  };
}

export const isEtcdProgram = (path: string): boolean => /^etcd/i.test(basename(path));

/** Returns the data folder whose database the process has open, by the path under which the process sees it. */
export const findOpenDataDir = ({ descriptors }: ProcessDetails): string | undefined =>
  descriptors.map(({ target }) => /^(.*)\/member\/snap\/db$/.exec(withoutDeleted(target))?.[1]).find(Boolean);

export const findOpenWalDir = ({ descriptors }: ProcessDetails): string | undefined =>
  descriptors.map(({ target }) => /^(.*)\/[\da-f]{16}-[\da-f]{16}\.wal$/.exec(target)?.[1]).find(Boolean);
