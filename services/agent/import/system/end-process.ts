import { setTimeout as delay } from 'node:timers/promises';
import { processStartId, readProcFile, signalProcess } from '../../../../shared/runtime/processes.ts';
import { isListening, type ListeningSocket, readSockets } from './listeners.ts';

/**
 * With open watches, etcd lingers for up to 8 s after closing its ports, and keeps their clients attached. It can be
 * killed early: by then it no longer leads, and everything that it acknowledged is on disk.
 */
const GRACE_MS = 500;
/** A kubelet that has missed the removal of a manifest notices it at its next listing, within 20 s. */
const KUBELET_MS = 25_000;
/** Only a disk that hangs keeps a killed process for this long. */
const KILLED_MS = 60_000;
const RELEASE_MS = 1000;
const POLL_MS = 10;

interface Target {
  pid: number;
  startId: string;
}

export const isAlive = async ({ pid, startId }: Target): Promise<boolean> =>
  (await processStartId(pid)) === startId;

async function waitUntil(isDone: () => Promise<boolean>, timeoutMs: number): Promise<boolean> {
  for (const deadline = performance.now() + timeoutMs; !(await isDone()); await delay(POLL_MS))
    if (performance.now() > deadline) return false;
  return true;
}

/**
 * Waits until the kubelet has begun to stop an etcd, which shows that it will not start it again. One closed socket is
 * the sign: etcd closes its listeners in turn, so a port with two addresses stays open for as long as it lingers.
 */
export async function waitForKubelet(target: Target, sockets: ListeningSocket[]): Promise<void> {
  await waitUntil(async () => {
    const open = (await readSockets()).map(({ inode }) => inode);
    return !(await isAlive(target)) || sockets.some(({ inode }) => !open.includes(inode));
  }, KUBELET_MS);
}

/** Whether a port is free, or soon becomes so. Whoever is reading a process's descriptors can keep its sockets past its end. */
export const becomesFree = (port: number): Promise<boolean> =>
  waitUntil(async () => !(await isListening(port)), RELEASE_MS);

/** A listing of /proc/PID/task can end early at a thread that exits while it is being read. */
const countThreads = (pid: number): number =>
  Number(/^Threads:\s+(\d+)$/m.exec(readProcFile(`${pid}/status`) ?? '')?.[1] ?? 0);

export async function endProcess(target: Target): Promise<void> {
  if (!(await isAlive(target))) return;
  // The first thread shows as a zombie while the others still hold the ports and the locks on the data.
  const isGone = async () =>
    (await processStartId(target.pid)) === undefined
      ? countThreads(target.pid) <= 1
      : !(await isAlive(target));
  signalProcess(target.pid, 'SIGTERM');
  signalProcess(target.pid, 'SIGCONT');
  if (await waitUntil(isGone, GRACE_MS)) return;
  signalProcess(target.pid, 'SIGKILL');
  if (!(await waitUntil(isGone, KILLED_MS)))
    throw new Error(`etcd (pid ${target.pid}) was killed, but has not exited`);
}
