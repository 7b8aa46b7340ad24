import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { realpath, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { errnoCode } from '../../../shared/contracts/errors.ts';
import { ifExists } from '../../../shared/runtime/files.ts';
import { processesWith, processStartId, signalProcess } from '../../../shared/runtime/processes.ts';
import type { EtcdProcess, Exit } from '../ports.ts';
import { listensWithTls, parseAdvertisedAddress } from './args.ts';
import { openLog } from './log.ts';

/** Only a parent process is told of an exit, so an etcd that an earlier run of the agent started has to be polled. */
const ADOPTED_POLL_MS = 250;
const STOPPING_POLL_MS = 10;

/**
 * etcd inherits no variables. An `ETCD_*` variable that repeats a flag is fatal, and peers would obey a proxy variable.
 */
export const CLEAN_ENV = {
  PATH: process.env.PATH ?? '/usr/local/bin:/usr/bin:/bin',
  // The official builds of 3.4 refuse to run on Arm without this variable.
  ...(process.arch === 'arm64' && { ETCD_UNSUPPORTED_ARCH: 'arm64' }),
};

/** etcd leads a process group of its own. Signalling the group also reaches it behind a wrapper script. */
function createStop(pid: number, waitForExit: () => Promise<unknown>): EtcdProcess['stop'] {
  const send = (signal: NodeJS.Signals) => signalProcess(-pid, signal) || signalProcess(pid, signal);
  return async (graceMs) => {
    send('SIGTERM');
    send('SIGCONT');
    const timer = setTimeout(() => send('SIGKILL'), graceMs);
    await waitForExit().finally(() => clearTimeout(timer));
  };
}

interface Invocation {
  binary: { path: string; version: string };
  args: string[];
  env: Record<string, string>;
  address: string;
  log: string;
}

export async function startEtcd({ binary, args, env, address, log }: Invocation): Promise<EtcdProcess> {
  // etcd writes to a file and not to a pipe, so that it can go on writing when the agent is gone.
  const output = await openLog(log, binary.path);
  try {
    const child = spawn(binary.path, args, {
      detached: true,
      cwd: '/',
      env: { ...CLEAN_ENV, ...env },
      stdio: ['ignore', output.fd, output.fd],
    });
    const exited = new Promise<Exit>((resolve) =>
      child.once('exit', (code, signal) => resolve({ code: code ?? undefined, signal: signal ?? undefined })),
    );
    await once(child, 'spawn');
    child.unref();
    const { pid } = child;
    if (pid === undefined) throw new Error(`${binary.path} was started, but has no pid`);
    return {
      pid,
      address,
      tls: listensWithTls(args.join(' ')),
      version: binary.version,
      exited,
      stop: createStop(pid, () => exited),
    };
  } finally {
    await output.close();
  }
}

/** Moves a process with all its threads. It is no error if the process has just exited. */
export async function moveToCgroup(pid: number, cgroup: string): Promise<void> {
  await writeFile(join(cgroup, 'cgroup.procs'), `${pid}`, { flag: 'r+' }).catch((error: unknown) => {
    if (errnoCode(error) !== 'ESRCH') throw error;
  });
}

async function* findProcesses(folder: string): AsyncGenerator<{ pid: number; commandLine: string }> {
  const resolved = async (path: string) => (await ifExists(realpath(dirname(path)))) ?? dirname(path);
  for (const found of await processesWith(`/${basename(folder)} --listen-client-urls=`)) {
    // The agent may have been given another path to the same place.
    const itsFolder = / --data-dir=(.*?) --listen-client-urls=/.exec(found.commandLine)?.[1];
    if (itsFolder !== undefined && (await resolved(itsFolder)) === (await resolved(folder))) yield found;
  }
}

/** Returns the command line of the etcd that runs on a data folder, or an empty string if none does. */
export async function readCommandLine(folder: string): Promise<string> {
  for await (const { commandLine } of findProcesses(folder)) return commandLine;
  return '';
}

/** Finds an etcd by its data folder. A pid file would miss one whose agent died just after starting it. */
export async function findEtcd(folder: string): Promise<EtcdProcess | undefined> {
  for await (const { pid, commandLine } of findProcesses(folder)) {
    const startId = await processStartId(pid);
    const address = parseAdvertisedAddress(commandLine);
    if (startId === undefined || address === undefined) continue;
    const waitForExit = async (pollMs: number, ref: boolean): Promise<Exit> => {
      while ((await processStartId(pid)) === startId) await delay(pollMs, undefined, { ref });
      return {};
    };
    const stop = createStop(pid, () => waitForExit(STOPPING_POLL_MS, true));
    return {
      pid,
      address,
      tls: listensWithTls(commandLine),
      version: undefined,
      exited: waitForExit(ADOPTED_POLL_MS, false),
      stop,
    };
  }
  return undefined;
}
