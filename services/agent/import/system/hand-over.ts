// The command that root runs for an import. It reads, stops and starts an old etcd for an agent that may not.

import { lstat, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { PortRange } from '../../../../shared/contracts/address.ts';
import {
  errorMessage,
  hasCode,
  QuorateError,
  type Reason,
  UsageError,
} from '../../../../shared/contracts/errors.ts';
import { describeSupervisor } from '../../../../shared/contracts/import.ts';
import { ifExists, makeFolder } from '../../../../shared/runtime/files.ts';
import { KeyedMutex } from '../../../../shared/runtime/keyed-mutex.ts';
import { lockFolder } from '../../../../shared/runtime/lock.ts';
import { runProgram } from '../../../../shared/runtime/run-program.ts';
import { list } from '../../../../shared/runtime/words.ts';
import { requireIdentity } from '../../host/agent-folder.ts';
import { agentPaths } from '../../host/options.ts';
import type { OldEtcd } from '../old-etcd.ts';
import { AgentFiles } from './agent-files.ts';
import { Control } from './control.ts';
import { type Finding, programPath } from './findings.ts';
import type { ProcessSummary, User } from './proc.ts';
import { findProcesses, isReason, readEtcd } from './read-etcd.ts';
import { etcdNotFound, notLinux } from './reasons.ts';
import { serveAgent, type Verb } from './socket.ts';

const UNDO_FOLDER = '/var/lib/quorate-import';

export type Outcome = 'read' | 'not-needed' | 'taken' | 'not-taken';

interface Options {
  dir: string;
  ports: PortRange;
  readOnly: boolean;
  say(line: string): void;
}

async function findAgentUser(dir: string): Promise<User> {
  const path = agentPaths({ dir, etcdDir: dir }).identity;
  const file = await ifExists(lstat(path));
  // This throws the usual reason for a folder in which no agent has run.
  if (!file) await requireIdentity(dir);
  if (!file?.isFile() || ![0, file.uid].includes((await stat(dir)).uid))
    throw new UsageError(
      `${path} is no regular file of the user who owns ${dir}`,
      "Pass the agent's own --dir.",
    );
  const { code, stdout } = await runProgram('id', ['-G', `${file.uid}`], { env: { PATH: process.env.PATH } });
  return { uid: file.uid, gid: file.gid, groups: code === 0 ? stdout.trim().split(' ').map(Number) : [] };
}

class HandOver {
  readonly #options: Options;
  readonly #host: string;
  readonly #agent: User;
  readonly #files: AgentFiles;
  readonly #control: Control;
  /** Requests take turns, so that nothing reads an etcd while it is being stopped or started. */
  readonly #mutex = new KeyedMutex();
  /** The ports that the agent has acted on, and has not dismissed yet. */
  readonly #open = new Set<number>();
  #hasFailed = false;

  constructor(options: Options, host: string, files: AgentFiles) {
    const agent = files.user;
    this.#files = files;
    this.#options = options;
    this.#host = host;
    this.#agent = agent;
    const mayStop = async (process: ProcessSummary, etcd: OldEtcd) => this.#needsRoot(process, etcd);
    this.#control = new Control({ host, agent, folder: UNDO_FOLDER, mayStop });
  }

  /** The agent's user can start any command, so a process of that user is never taken for a static pod. */
  #needsRoot({ user }: ProcessSummary, { supervisor }: OldEtcd): boolean {
    if (user.uid !== this.#agent.uid) return true;
    return supervisor.kind === 'systemd' || (supervisor.kind === 'none' && user.gid !== this.#agent.gid);
  }

  #isInRange = (port: number): boolean =>
    port >= this.#options.ports.first && port <= this.#options.ports.last;

  /** Reads every listener, and stores the results for the agent. */
  async #read(): Promise<{ etcds: { etcd: OldEtcd; needsRoot: boolean }[]; reasons: Reason[] }> {
    const { dir } = this.#options;
    const findings: Finding[] = [];
    const etcds: { etcd: OldEtcd; needsRoot: boolean }[] = [];
    const reasons: Reason[] = [];
    for (const process of (await findProcesses(this.#isInRange)).processes) {
      const { pid, startId, ports, user } = process;
      const result = await readEtcd({ host: this.#host, agentUid: this.#agent.uid }, process);
      const finding: Finding = { pid, startId, ports, result };
      const isHidden =
        user.uid !== this.#agent.uid ||
        user.gid !== this.#agent.gid ||
        !result ||
        isReason(result) ||
        this.#needsRoot(process, result);
      if (isHidden) findings.push(finding);
      if (!result) continue;
      if (isReason(result)) {
        reasons.push(result);
        continue;
      }
      etcds.push({ etcd: result, needsRoot: this.#needsRoot(process, result) });
      result.program = programPath(dir, finding);
      if (isHidden) await this.#files.storeProgram(finding, () => readFile(`/proc/${pid}/exe`));
    }
    await this.#files.storeFindings(findings);
    return { etcds, reasons };
  }

  /** Lists the ports whose old etcd root has stopped, by whether the agent may still hand it back. */
  async #findStopped(): Promise<{ undoable: number[]; finished: number[] }> {
    const { ports } = this.#options;
    const undoable: number[] = [];
    const finished: number[] = [];
    for (let port = ports.first; port <= ports.last; port++) {
      if (!(await this.#control.undoFolder(port).read())) continue;
      const isFinished = await this.#files.isImportFinished(port);
      (isFinished ? finished : undoable).push(port);
    }
    return { undoable, finished };
  }

  /** Returns the outcome once the agent needs nothing more. */
  async #handle(verb: Exclude<Verb, 'ping'>, port: number): Promise<Outcome | undefined> {
    const { say, ports } = this.#options;
    if (!this.#isInRange(port))
      throw new Error(
        `root's command was run for the ports ${ports.first}-${ports.last}, and not for ${port}`,
      );
    switch (verb) {
      case 'read':
        await this.#read();
        return undefined;
      case 'stop': {
        this.#open.add(port);
        say(`Stopping the etcd on port ${port}.`);
        const { dataDir } = await this.#control.stop(port);
        say(`It has stopped, and ${dataDir} belongs to the agent. Waiting until the member serves again.`);
        return undefined;
      }
      case 'start': {
        this.#open.add(port);
        const undone = await this.#control.start(port);
        if (undone)
          say(
            `The etcd on port ${port} has been handed back, and starts as ${describeSupervisor(undone.supervisor)}.`,
          );
        return undefined;
      }
      case 'taken':
      case 'not-taken':
        this.#open.delete(port);
        this.#hasFailed ||= verb === 'not-taken';
        say(`The agent has ${verb === 'taken' ? 'taken' : 'not taken'} over the etcd on port ${port}.`);
        if (this.#open.size > 0) return undefined;
        return this.#hasFailed ? 'not-taken' : 'taken';
    }
  }

  async #serve(): Promise<Outcome> {
    let finish: (outcome: Outcome) => void;
    const finished = new Promise<Outcome>((resolve) => {
      finish = resolve;
    });
    let isFinished = false;
    const handle = async (verb: Verb, port: number) => {
      if (verb === 'ping') return;
      await this.#mutex.run('', async () => {
        if (isFinished) throw new Error("root's command is exiting");
        const outcome = await this.#handle(verb, port).catch((error) => {
          this.#options.say(`That failed: ${errorMessage(error)}`);
          throw error;
        });
        isFinished = outcome !== undefined;
        if (outcome) finish(outcome);
      });
    };
    const close = await serveAgent(this.#options.dir, this.#agent, handle);
    const outcome = await finished;
    await close();
    return outcome;
  }

  async run(): Promise<Outcome> {
    const { say, ports, readOnly } = this.#options;
    const { etcds, reasons } = await this.#read();
    const { undoable, finished } = await this.#findStopped();
    const isWaiting = etcds.some(({ needsRoot }) => needsRoot);
    if (finished.length > 0 && undoable.length === 0 && reasons.length === 0 && !isWaiting) {
      say(
        `There is nothing to do: the import of the etcd on port ${list(finished.map(String))} has finished.`,
      );
      return 'not-needed';
    }
    for (const { pid, ports, supervisor, obstacles } of etcds.map(({ etcd }) => etcd)) {
      say(
        `Found etcd (pid ${pid}) on the ports ${list(ports.map(String))}: ${describeSupervisor(supervisor)}.`,
      );
      for (const { message, hint } of obstacles) say(`It cannot be taken over yet: ${message}. ${hint}`);
    }
    if (etcds.length === 0 && (readOnly || undoable.length === 0))
      throw new QuorateError(
        reasons[0] ?? etcdNotFound(this.#host, `the ports ${ports.first}-${ports.last}`),
      );
    if (readOnly) {
      say('The agent can read it now. Nothing else was changed.');
      return 'read';
    }
    if (!isWaiting && undoable.length === 0) {
      say("There is nothing to do: that etcd runs as the agent's own user.");
      return 'not-needed';
    }
    const unlock = await lockPorts(ports);
    say(
      isWaiting
        ? `Waiting for the turn of ${this.#host} in \`quorate import\`.`
        : `The old etcd on port ${list(undoable.map(String))} has been stopped. Waiting for the agent to go on, or to hand it back.`,
    );
    return this.#serve().finally(unlock);
  }
}

async function lockPorts({ first, last }: PortRange): Promise<() => Promise<void>> {
  const folder = join(UNDO_FOLDER, `lock-${first}-${last}`);
  await makeFolder(folder);
  return lockFolder(folder).catch((error) => {
    if (!hasCode(error, 'folder-in-use')) throw error;
    const message = `this command is running already: ${error.message}`;
    throw new QuorateError({
      code: 'folder-in-use',
      message,
      hint: 'Leave that one to finish, or end it first.',
    });
  });
}

export async function handOver(options: Options): Promise<Outcome> {
  if (process.platform !== 'linux') throw new QuorateError(notLinux('this host'));
  if (process.geteuid?.() !== 0)
    throw new UsageError('this command has to run as root', 'Run it again with sudo.');
  const agent = await findAgentUser(options.dir);
  if (agent.uid === 0) {
    options.say('There is nothing to do: the agent runs as root, and needs no help.');
    return 'not-needed';
  }
  const files = new AgentFiles(options.dir, agent);
  return new HandOver(options, await files.readHost(), files).run();
}
