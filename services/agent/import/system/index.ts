// The old etcds of a Linux host. The agent acts by itself where it may, and otherwise through `quorate agent hand-over`.
import { rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { QuorateError, type Reason } from '../../../../shared/contracts/errors.ts';
import { makeFolder, readText, replaceFile } from '../../../../shared/runtime/files.ts';
import { KeyedMutex } from '../../../../shared/runtime/keyed-mutex.ts';
import { processesWith } from '../../../../shared/runtime/processes.ts';
import { list } from '../../../../shared/runtime/words.ts';
import { textIfReadable } from '../../host/mounts/paths.ts';
import type { OldEtcd, OldEtcds } from '../old-etcd.ts';
import { Control } from './control.ts';
import { importFolder, isAgentsOwn, readFindings } from './findings.ts';
import { findListeners, type ListeningSocket, portsOf, readSockets } from './listeners.ts';
import { isEtcdProgram, type User } from './proc.ts';
import { findProcesses, isReason, readEtcd } from './read-etcd.ts';
import {
  etcdEmbedded,
  type ImportOptions,
  notLinux,
  type Purpose,
  rootCommand,
  rootNeeded,
} from './reasons.ts';
import { askRoot } from './socket.ts';

/** Recognises k3s from what any user can see, so that nobody is asked for root only to be refused. */
async function isK3s(hidden: ListeningSocket[]): Promise<boolean> {
  const commands = (await processesWith('')).map(({ commandLine }) => commandLine.split(' '));
  const isServer = ([program = '', verb]: string[]) =>
    basename(program) === 'k3s-server' || (basename(program) === 'k3s' && verb === 'server');
  // k3s may also use an etcd that runs beside it.
  return (
    hidden.every(({ uid }) => uid === 0) &&
    commands.some(isServer) &&
    !commands.some(([program = '']) => isEtcdProgram(program))
  );
}

/** The agent cannot see that a problem which root has found is solved, until root has read the etcd again. */
function askToReadAgain(result: OldEtcd | Reason, command: string): OldEtcd | Reason {
  const extend = (reason: Reason): Reason => ({
    ...reason,
    hint: `${reason.hint} Then run this as root again: ${command}`,
  });
  if (!isReason(result)) return { ...result, obstacles: result.obstacles.map(extend) };
  return result.code === 'etcd-embedded' ? result : extend(result);
}

class SystemOldEtcds implements OldEtcds {
  readonly #options: ImportOptions;
  readonly #user: User = { uid: process.geteuid?.() ?? -1, gid: process.getegid?.() ?? -1, groups: [] };
  readonly #control: Control;
  readonly #mutex = new KeyedMutex();
  /** The last answer for each port, because the question is repeated, and a search reads every process. */
  readonly #listeners = new Map<number, { id: string; pid: number }>();

  constructor(options: ImportOptions) {
    this.#options = options;
    this.#control = new Control({
      host: options.host,
      agent: this.#user,
      folder: importFolder(options.dir),
      mayStop: async (process) => !(await isAgentsOwn(options.dir, process)),
    });
  }

  get #reader() {
    return { host: this.#options.host, agentUid: this.#user.uid };
  }

  async find(held: number[], purpose: Purpose): Promise<(OldEtcd | Reason)[]> {
    const { host, ports } = this.#options;
    if (process.platform !== 'linux') return [notLinux(host)];
    const { processes, hidden } = await findProcesses(
      (port) => port >= ports.first && port <= ports.last && !held.includes(port),
    );
    const found = await Promise.all(processes.map((process) => readEtcd(this.#reader, process)));
    return [...found, ...(await this.#findHidden(hidden, purpose))].flatMap((it) => it ?? []);
  }

  async #findHidden(hidden: ListeningSocket[], purpose: Purpose): Promise<(OldEtcd | Reason | undefined)[]> {
    const { host, dir } = this.#options;
    if (!hidden[0]) return [];
    const isFresh = await askRoot(dir, 'read', hidden[0].port);
    const findings = (await readFindings(dir)).filter(({ ports }) =>
      hidden.some(({ port }) => ports.includes(port)),
    );
    const results = findings.map(({ result }) =>
      isFresh || !result ? result : askToReadAgain(result, rootCommand(this.#options, purpose)),
    );
    const unread = hidden.filter(({ port }) => !findings.some(({ ports }) => ports.includes(port)));
    if (unread.length === 0) return results;
    if (await isK3s(unread)) return [...results, etcdEmbedded(host, 'k3s')];
    const what = `read the program that listens on port ${list(portsOf(unread).map(String))}`;
    return [...results, rootNeeded(this.#options, purpose, what)];
  }

  async findListener(port: number): Promise<{ id: string; pid: number } | undefined> {
    const socket = (await readSockets()).find((it) => it.port === port);
    if (!socket) return undefined;
    const id = `${(await textIfReadable('/proc/sys/kernel/random/boot_id'))?.trim()}/${socket.inode}`;
    if (this.#listeners.get(port)?.id !== id) {
      const { listeners } = await findListeners((it) => it === port);
      this.#listeners.set(port, { id, pid: listeners.at(-1)?.pid ?? 0 });
    }
    return this.#listeners.get(port);
  }

  /** This file shows that root has been asked to stop the etcd on a port, and so holds the record to undo that. */
  #marker(port: number): string {
    return join(importFolder(this.#options.dir), `${port}.stopped-by-root`);
  }

  async #wasStoppedByRoot(port: number): Promise<boolean> {
    return (await readText(this.#marker(port))) !== undefined;
  }

  /** An old etcd that runs decides this. Otherwise whoever stopped it has to go on. */
  async #needsRoot(port: number): Promise<boolean> {
    if (this.#user.uid === 0) return false;
    const { processes, hidden } = await findProcesses((it) => it === port);
    if (hidden.length > 0) return true;
    for (const process of processes) {
      if (await isAgentsOwn(this.#options.dir, process)) continue;
      const etcd = await readEtcd(this.#reader, process);
      if (etcd && !isReason(etcd)) return etcd.supervisor.kind !== 'none';
    }
    return this.#wasStoppedByRoot(port);
  }

  #rootNeeded(port: number): Reason {
    return rootNeeded(this.#options, 'take-over', `stop or start the old etcd on port ${port}`);
  }

  async #askRoot(verb: 'ping' | 'stop' | 'start', port: number): Promise<void> {
    if (!(await askRoot(this.#options.dir, verb, port))) throw new QuorateError(this.#rootNeeded(port));
  }

  async checkControl(port: number): Promise<Reason | undefined> {
    if (process.platform !== 'linux') return notLinux(this.#options.host);
    if (!(await this.#needsRoot(port)) || (await askRoot(this.#options.dir, 'ping', port))) return undefined;
    return this.#rootNeeded(port);
  }

  stop(port: number): Promise<void> {
    return this.#mutex.run(`${port}`, async () => {
      if (!(await this.#needsRoot(port))) {
        await rm(this.#marker(port), { force: true });
        await this.#control.stop(port);
        return;
      }
      await this.#askRoot('ping', port);
      await makeFolder(importFolder(this.#options.dir));
      await replaceFile(this.#marker(port), '');
      await this.#askRoot('stop', port);
    });
  }

  start(port: number): Promise<void> {
    return this.#mutex.run(`${port}`, async () => {
      if ((await this.#wasStoppedByRoot(port)) && (await this.#needsRoot(port)))
        await this.#askRoot('start', port);
      else await this.#control.start(port);
      // A record that an earlier import of this port has left must not be acted on later.
      await this.#control.undoFolder(port).clear();
      await rm(this.#marker(port), { force: true });
    });
  }

  async dismiss(port: number, outcome: 'taken' | 'not-taken'): Promise<void> {
    if (process.platform === 'linux') await askRoot(this.#options.dir, outcome, port);
  }
}

export const systemOldEtcds = (options: ImportOptions): OldEtcds => new SystemOldEtcds(options);
