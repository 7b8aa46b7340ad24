import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { readFile, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { text as textOf } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import { hostPort, isWildcard } from '../../../shared/contracts/address.ts';
import { messageOf, QuorateError } from '../../../shared/contracts/errors.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { ifExists, makeFolder, replaceFile } from '../../../shared/runtime/files.ts';
import { birthmarkOf, processesWith, signalProcess } from '../../../shared/runtime/processes.ts';
import { backoffMs } from '../../../shared/runtime/random.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import type { Listen } from './listen.ts';

const POLL_MS = 10;
const STOP_GRACE_MS = 5000;

/** `complaint` is the server's own word, if it left one. */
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
      message: `${binary} does not run: ${messageOf(error)}`,
      hint: 'Check --nats-bin.',
    });
  });
  return /\bv?2\.\d\.\d/.test(stdout);
}

function configOf(old: boolean, folder: string, { address, port }: Listen): string {
  // Without this an acknowledged event can wait minutes for its fsync. 2.9 refuses to start with it.
  const canSync = !old;
  return [
    '# Written by Quorate at each start.',
    `listen: ${JSON.stringify(hostPort(address, port))}`,
    `log_file: ${JSON.stringify(join(folder, 'nats.log'))}`,
    'logfile_size_limit: 10MB',
    'jetstream {',
    `  store_dir: ${JSON.stringify(folder)}`,
    ...(canSync ? ['  sync_interval: always'] : []),
    '}',
    '',
  ].join('\n');
}

async function stop(pid: number): Promise<void> {
  signalProcess(pid, 'SIGTERM');
  for (let waitedMs = 0; (await birthmarkOf(pid)) !== undefined; waitedMs += POLL_MS) {
    if (waitedMs >= STOP_GRACE_MS) signalProcess(pid, 'SIGKILL');
    await delay(POLL_MS);
  }
}

interface Running {
  pid: number;
  exited: Promise<unknown>;
  alive(): boolean;
}

/** Starts the server, and resolves once its own log says that it serves: a stranger on the port would answer too. */
async function launch(binary: string, config: string, log: string): Promise<Running> {
  await rm(log, { force: true });
  // In a group of its own, so that Ctrl-C reaches it only after the services that use it have stopped.
  const child = spawn(binary, ['--config', config], { detached: true, stdio: ['ignore', 'ignore', 'pipe'] });
  let complaint = '';
  child.stderr.on('data', (chunk) => {
    complaint = `${complaint}${chunk}`.slice(-500);
  });
  await once(child, 'spawn');
  // For an exit that skips the orderly stop.
  const takeAlong = () => void child.kill('SIGTERM');
  process.on('exit', takeAlong);
  let running = true;
  const exited = once(child, 'close').then(() => {
    process.off('exit', takeAlong);
    running = false;
  });
  for (;;) {
    const alive = running;
    const text = (await ifExists(readFile(log, 'utf8'))) ?? '';
    if (!alive || child.pid === undefined)
      throw notStarted(binary, /\[FTL\] (.*)/.exec(text)?.[1] ?? complaint.trim());
    if (text.includes('Server is ready')) return { pid: child.pid, exited, alive: () => running };
    await delay(POLL_MS);
  }
}

/** Has the server read its configuration again, and resolves once its log says that it has. */
async function reload({ pid, alive }: Running, log: string): Promise<void> {
  const sizeOf = async () => (await ifExists(stat(log)))?.size ?? 0;
  let start = await sizeOf();
  if (alive()) signalProcess(pid, 'SIGHUP');
  for (const deadline = performance.now() + TIMING.reconfigureMs; alive() && performance.now() < deadline; ) {
    // A log that has shrunk was rotated.
    if ((await sizeOf()) < start) start = 0;
    const news = (await ifExists(textOf(createReadStream(log, { start })))) ?? '';
    if (news.includes('Reloaded server configuration')) return;
    const complaint = /Failed to reload server configuration.*/.exec(news)?.[0];
    if (complaint) throw new Error(`nats-server: ${complaint}`);
    await delay(POLL_MS);
  }
  throw new Error(`nats-server ${alive() ? 'has not reloaded its configuration' : 'has exited'}`);
}

export interface OwnBus {
  url: string;
  stopped: Promise<void>;
  /** Replaces the `guard`, and resolves once the new one is in force. One call at a time. */
  reconfigure(guard: string): Promise<void>;
  /** Whether this version needs checking after a reload. */
  reloadsBadly: boolean;
  reload(): Promise<void>;
  restart(): Promise<void>;
}

const configIn = (dir: string) => join(dir, 'nats', 'nats.conf');

/** Stops the nats-server that outlived a killed owner of `dir`, and still holds its port and its store. */
export async function stopOrphanedNatsServer(dir: string): Promise<void> {
  for (const { pid, commandLine } of await processesWith(` --config ${configIn(dir)}`)) {
    if (commandLine.trimEnd().endsWith(configIn(dir))) await stop(pid);
  }
}

/**
 * Runs a nats-server with its store under `dir`, and starts it again if it dies, until the signal aborts.
 * `guard` is the part of its configuration that says who may connect.
 */
export async function startNatsServer(
  binary: string,
  dir: string,
  listen: Listen,
  guard: string,
  runtime: Runtime,
): Promise<OwnBus> {
  const { clock, random, log, signal } = runtime;
  const folder = join(dir, 'nats');
  const config = configIn(dir);
  await makeFolder(folder);
  const old = await isBefore210(binary);
  const base = configOf(old, folder, listen);
  await replaceFile(config, base + guard);
  let inForce: string | undefined = guard;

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
        log.error(messageOf(error));
      }
      await sleep(clock, backoffMs(TIMING.restartBackoff, ++failures, random), signal);
    }
    await stop(server.pid);
  }
  const loopback = listen.address.includes(':') ? '::1' : '127.0.0.1';
  return {
    url: `nats://${hostPort(isWildcard(listen.address) ? loopback : listen.address, listen.port)}`,
    stopped: supervise(),
    reloadsBadly: old,
    reload: () => reload(server, join(folder, 'nats.log')),
    async restart() {
      log.warn('nats-server passes on no answers since it reloaded, as 2.9 can; restarting it');
      const before = server;
      await stop(before.pid);
      while (server === before && !signal.aborted) await delay(POLL_MS);
    },
    async reconfigure(next) {
      if (next === inForce) return;
      inForce = undefined;
      await replaceFile(config, base + next);
      // After one reload a new account can connect, but its imports lead nowhere. So it is with 2.9 to 2.15.
      for (const _ of [1, 2]) await reload(server, join(folder, 'nats.log'));
      inForce = next;
    },
  };
}
