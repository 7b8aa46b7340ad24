// Finds what listens on TCP ports. Any user can see the sockets, but only root sees who holds another user's.

import { readdir } from 'node:fs/promises';
import { readProcFile } from '../../../../shared/runtime/processes.ts';
import { ifReadable, textIfReadable } from '../../host/mounts/paths.ts';
import { isEtcdProgram, listDescriptors } from './proc.ts';

const LISTENING = /^\s*\d+: [0-9A-F]+:([0-9A-F]{4}) \S+ 0A(?: +\S+){3} +(\d+) +\S+ +(\d+)/gm;

export interface ListeningSocket {
  port: number;
  uid: number;
  inode: number;
}

/** Parses /proc/net/tcp or tcp6. The sockets are sorted, because the kernel's order is not stable. */
export const parseSockets = (table: string): ListeningSocket[] =>
  [...table.matchAll(LISTENING)]
    .map(([, port = '', uid, inode]) => ({
      port: Number.parseInt(port, 16),
      uid: Number(uid),
      inode: Number(inode),
    }))
    .sort((a, b) => a.port - b.port || a.inode - b.inode);

export async function readSockets(): Promise<ListeningSocket[]> {
  const tables = await Promise.all(['tcp', 'tcp6'].map((name) => textIfReadable(`/proc/net/${name}`)));
  return parseSockets(tables.join('\n'));
}

export const isListening = async (port: number): Promise<boolean> =>
  (await readSockets()).some((it) => it.port === port);

export interface Listener {
  pid: number;
  /** All the ports that it listens on. */
  ports: number[];
}

export const portsOf = (sockets: ListeningSocket[]): number[] => [
  ...new Set(sockets.map(({ port }) => port)),
];

/** A busy host has thousands of descriptors, so the search begins with the newest processes that are called etcd. */
async function listLikeliestFirst(): Promise<number[]> {
  const names = (await ifReadable(readdir('/proc'))) ?? [];
  const pids = names
    .filter((name) => /^\d+$/.test(name))
    .map(Number)
    .sort((a, b) => b - a);
  const etcds = pids.filter((pid) => isEtcdProgram(readProcFile(`${pid}/comm`) ?? ''));
  return [...new Set([...etcds, ...pids])];
}

/** Returns the processes that listen on a wanted port, and the sockets there whose process this user cannot see. */
export async function findListeners(
  isWanted: (port: number) => boolean,
): Promise<{ listeners: Listener[]; hidden: ListeningSocket[] }> {
  const sockets = await readSockets();
  const wanted = sockets.filter(({ port }) => isWanted(port));
  if (wanted.length === 0) return { listeners: [], hidden: [] };
  const hidden = new Set(wanted);
  const listeners: Listener[] = [];
  for (const pid of await listLikeliestFirst()) {
    if (hidden.size === 0) break;
    const targets = new Set((await listDescriptors(pid)).map(({ target }) => target));
    const held = sockets.filter(({ inode }) => targets.has(`socket:[${inode}]`));
    if (held.some(({ port }) => isWanted(port))) listeners.push({ pid, ports: portsOf(held) });
    for (const socket of held) hidden.delete(socket);
  }
  return { listeners, hidden: [...hidden] };
}
