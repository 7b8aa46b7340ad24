import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { OWN_BUS } from '../../shared/bus/nats/server-info.ts';
import { hostPort, isWildcard } from '../../shared/contracts/address.ts';
import { errorMessage, QuorateError } from '../../shared/contracts/errors.ts';
import type { Listen } from '../../shared/contracts/listen.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import { sleep } from '../../shared/runtime/clock.ts';
import { makeFolder } from '../../shared/runtime/files.ts';
import { processesWith, processStartId, signalProcess } from '../../shared/runtime/processes.ts';
import { backoffMs } from '../../shared/runtime/random.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import { updateFile } from '../../shared/runtime/update-file.ts';
import { NatsOutput } from './nats-output.ts';
import { createLogSyncer } from './nats-sync.ts';

const POLL_MS = 10;
const STOP_GRACE_MS = 5000;
/** This exceeds any disk. By default, nats-server limits its store to a part of the space free at its start. */
const MAX_FILE_STORE = 2 ** 50;

/** `complaint` is the server's own error message, or empty. */
const notStarted = (binary: string, complaint: string): QuorateError =>
  new QuorateError({
    code: 'bus-failed',
    message: `nats-server did not start: ${complaint || `${binary} exited and said nothing`}`,
    hint: /listen/i.test(complaint)
      ? 'Pass another --listen, or stop the program that has this port.'
      : `Check that ${binary} is nats-server, and that it can write in --dir.`,
  });

async function isBefore210(binary: string): Promise<boolean> {
  const { stdout } = await promisify(execFile)(binary, ['--version']).catch((error) => {
    throw new QuorateError({
      code: 'bus-failed',
      message: `${binary} does not run: ${errorMessage(error)}`,
      hint: 'Check --nats-bin.',
    });
  });
  return /\bv?2\.\d\.\d/.test(stdout);
}

function renderBaseConfig(before210: boolean, folder: string, { address, port }: Listen): string {
  return [
    '# Written by Quorate at each start.',
    `listen: ${JSON.stringify(hostPort(address, port))}`,
    'jetstream {',
    `  store_dir: ${JSON.stringify(folder)}`,
    `  max_file_store: ${MAX_FILE_STORE}`,
    // Without `sync_interval`, an acknowledged event can wait minutes for its fsync. 2.9 refuses to start with it.
    ...(before210 ? [] : ['  sync_interval: always']),
    '}',
    `server_name: ${OWN_BUS}`,
    '',
  ].join('\n');
}

async function stop(pid: number): Promise<void> {
  signalProcess(pid, 'SIGTERM');
  for (let waitedMs = 0; (await processStartId(pid)) !== undefined; waitedMs += POLL_MS) {
    if (waitedMs >= STOP_GRACE_MS) signalProcess(pid, 'SIGKILL');
    await delay(POLL_MS);
  }
}

interface NatsProcess {
  pid: number;
  output: NatsOutput;
  exited: Promise<unknown>;
  alive(): boolean;
  hasStoppedStoring(): boolean;
}

/** Starts the server, and resolves once its log says that it is ready. Probing the port could reach another program. */
async function launch(binary: string, config: string, log: string): Promise<NatsProcess> {
  // It gets its own process group, so that Ctrl-C does not stop it before the services that use it.
  const child = spawn(binary, ['--config', config], { detached: true, stdio: ['ignore', 'ignore', 'pipe'] });
  await once(child, 'spawn');
  const output = new NatsOutput(child.stderr, log);
  // This covers an exit that skips the orderly shutdown.
  const killChild = () => void child.kill('SIGTERM');
  process.on('exit', killChild);
  let running = true;
  const exited = once(child, 'close').then(() => {
    process.off('exit', killChild);
    running = false;
  });
  let stoppedStoring = false;
  void output.waitForLine(/\[ERR\] (Filestore|JetStream stream) .* critical write error/i).then((line) => {
    stoppedStoring = line !== undefined;
  });
  const startLine = await output.waitForLine(/\[INF\] Server is ready|\[FTL\] /);
  if (!startLine?.includes('[INF]') || child.pid === undefined) {
    await exited;
    throw notStarted(binary, startLine?.split('[FTL] ')[1] ?? output.lastLine.slice(-500));
  }
  return { pid: child.pid, output, exited, alive: () => running, hasStoppedStoring: () => stoppedStoring };
}

/** Makes the server reload its configuration, and resolves once its log confirms that. */
async function reload({ pid, alive, output }: NatsProcess): Promise<void> {
  const outcome = output.waitForLine(
    /\] (Reloaded|Failed to reload) server configuration/,
    AbortSignal.timeout(TIMING.reconfigureMs),
  );
  if (alive()) signalProcess(pid, 'SIGHUP');
  const line = await outcome;
  if (line === undefined)
    throw new Error(`nats-server ${output.open ? 'has not reloaded its configuration' : 'has exited'}`);
  const complaint = /Failed to reload.*/.exec(line)?.[0];
  if (complaint) throw new Error(`nats-server: ${complaint}`);
}

/** The nats-server that a Quorate server runs itself. */
export interface OwnBus {
  url: string;
  stopped: Promise<void>;
  /** Replaces the access configuration, and resolves once the new one is in force. Calls must not overlap. */
  reconfigure(accessConfig: string): Promise<void>;
  /** Whether this version may stop delivering replies after a reload, and so has to be checked. */
  needsReloadCheck: boolean;
  reload(): Promise<void>;
  /** Restarts the server, and logs `why`. */
  restart(why: string): Promise<void>;
  /** Whether the server has logged a failed write, after which it stores nothing more. */
  hasStoppedStoring(): boolean;
  /** Resolves once everything that the server has acknowledged is on disk. */
  sync(): Promise<void>;
}

const configPath = (dir: string) => join(dir, 'nats', 'nats.conf');

/** Stops a nats-server that outlived the killed owner of `dir`, and still holds its port and its store. */
export async function stopOrphanedNatsServer(dir: string): Promise<void> {
  for (const { pid, commandLine } of await processesWith(` --config ${configPath(dir)}`)) {
    if (commandLine.trimEnd().endsWith(configPath(dir))) await stop(pid);
  }
}

/**
 * Runs a nats-server with its store under `dir`, and restarts it if it dies, until the signal aborts. `accessConfig` is
 * the part of its configuration that says who may connect.
 */
export async function startNatsServer(
  binary: string,
  dir: string,
  listen: Listen,
  accessConfig: string,
  runtime: Runtime,
): Promise<OwnBus> {
  const { clock, random, log, signal } = runtime;
  const folder = join(dir, 'nats');
  const config = configPath(dir);
  await makeFolder(folder);
  const before210 = await isBefore210(binary);
  const base = renderBaseConfig(before210, folder, listen);
  await updateFile(config, base + accessConfig);
  let inForce: string | undefined = accessConfig;

  const start = () => launch(binary, config, join(folder, 'nats.log'));
  let server = await start();
  async function supervise(): Promise<void> {
    const aborted = signal.aborted ? Promise.resolve() : once(signal, 'abort');
    for (let failures = 0; !signal.aborted; ) {
      await Promise.race([server.exited, aborted]);
      if (signal.aborted) break;
      try {
        log.warn('nats-server has exited; starting it again');
        server = await start();
        failures = 0;
      } catch (error) {
        log.error(errorMessage(error));
      }
      await sleep(clock, backoffMs(TIMING.restartBackoff, ++failures, random), signal);
    }
    await stop(server.pid);
  }
  const loopback = listen.address.includes(':') ? '::1' : '127.0.0.1';
  return {
    url: `nats://${hostPort(isWildcard(listen.address) ? loopback : listen.address, listen.port)}`,
    stopped: supervise(),
    needsReloadCheck: before210,
    reload: () => reload(server),
    hasStoppedStoring: () => server.hasStoppedStoring(),
    sync: before210 ? createLogSyncer(folder) : () => Promise.resolve(),
    async restart(why) {
      log.warn(`${why}; restarting it`);
      const before = server;
      await stop(before.pid);
      while (server === before && !signal.aborted) await delay(POLL_MS);
    },
    async reconfigure(next) {
      if (next === inForce) return;
      inForce = undefined;
      await updateFile(config, base + next);
      // In nats-server 2.9 to 2.15, a new account can connect after one reload, but its imports work only after two.
      for (const _ of [1, 2]) await reload(server);
      inForce = next;
    },
  };
}
