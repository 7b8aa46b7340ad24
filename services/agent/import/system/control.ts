// Stops an old etcd for good, and undoes that. The agent runs this itself where it may, and otherwise root does.
import { stat } from 'node:fs/promises';
import { QuorateError } from '../../../../shared/contracts/errors.ts';
import { processesWith } from '../../../../shared/runtime/processes.ts';
import type { OldEtcd } from '../old-etcd.ts';
import { saveLaunch, startAgain } from './bare.ts';
import { becomesFree, endProcess, isAlive, waitForKubelet } from './end-process.ts';
import { findListeners, isListening, readSockets } from './listeners.ts';
import { changeOwner, changeParents, planParents } from './ownership.ts';
import { readSummary, type User } from './proc.ts';
import { findProcesses, isReason, type ListeningProcess, readEtcd } from './read-etcd.ts';
import { etcdNotFound } from './reasons.ts';
import { findKubelets, removeManifest, restoreManifest } from './static-pod.ts';
import { blockUnit, startUnit, stopUnit } from './systemd.ts';
import { UndoFolder, type UndoRecord } from './undo-record.ts';

interface Options {
  host: string;
  agent: User;
  /** The folder of the undo records. */
  folder: string;
  /** Tells whether this etcd may be stopped from here. Any other counts as not being there. */
  mayStop(process: ListeningProcess, etcd: OldEtcd): Promise<boolean>;
}

/** Two etcds that are configured only by variables have the same command, but not the same ports. */
async function listensElsewhere(pid: number, ports: number[]): Promise<boolean> {
  const { listeners } = await findListeners(() => true);
  return listeners.some((it) => it.pid === pid && !it.ports.some((port) => ports.includes(port)));
}

/** Finds a process with the old etcd's command, which may not be listening yet. */
async function runsAgain({ argv, user, ports }: UndoRecord): Promise<boolean> {
  for (const { pid } of await processesWith(argv.join(' '))) {
    const found = await readSummary(pid);
    const isSame = found?.user.uid === user.uid && found.argv.join('\0') === argv.join('\0');
    if (isSame && !(await listensElsewhere(pid, ports))) return true;
  }
  return false;
}

export class Control {
  readonly #options: Options;

  constructor(options: Options) {
    this.#options = options;
  }

  undoFolder(port: number): UndoFolder {
    return new UndoFolder(this.#options.folder, port);
  }

  async #findRunning(port: number): Promise<{ process: ListeningProcess; etcd: OldEtcd } | undefined> {
    const { host, agent, mayStop } = this.#options;
    for (const process of (await findProcesses((it) => it === port)).processes) {
      const etcd = await readEtcd({ host, agentUid: agent.uid }, process);
      if (etcd && isReason(etcd)) throw new QuorateError(etcd);
      if (etcd && (await mayStop(process, etcd))) return { process, etcd };
    }
    return undefined;
  }

  /** Returns the record to go on from, which is a new one if an old etcd runs that the stored one does not describe. */
  async #prepare(port: number, undo: UndoFolder): Promise<UndoRecord> {
    const stored = await undo.read();
    if (stored?.phase === 'stopping' && (await isAlive(stored))) return stored;
    const running = await this.#findRunning(port);
    if (!running && stored) return stored;
    if (!running) throw new QuorateError(etcdNotFound(this.#options.host, `port ${port}`));

    const { process, etcd } = running;
    const { pid, startId, ports, supervisor, dataDir, walDir, obstacles } = etcd;
    const { argv, user } = process;
    // A stop that was cut short may have removed the manifest, or changed a parent, before this process was started.
    const isResumed =
      stored && stored.phase !== 'stopped' && stored.dataDir === dataDir && stored.user.uid === user.uid;
    if (isResumed && stored.supervisor.kind === 'static-pod' && supervisor.kind === 'none')
      return { ...stored, phase: 'prepared', pid, startId };
    if (obstacles[0]) throw new QuorateError(obstacles[0]);

    const { agent } = this.#options;
    await undo.create();
    return {
      v: 1,
      phase: 'prepared',
      pid,
      startId,
      ports,
      argv,
      user,
      agent,
      supervisor,
      dataDir,
      walDir,
      parents: isResumed ? stored.parents : await planParents(etcd, user, agent),
      ...(supervisor.kind === 'none' && { launch: await saveLaunch(process, undo.program) }),
      ...(supervisor.kind === 'static-pod' && {
        manifestMode: (await stat(supervisor.manifest)).mode & 0o777,
      }),
    };
  }

  async #end(record: UndoRecord, undo: UndoFolder): Promise<void> {
    const { supervisor } = record;
    switch (supervisor.kind) {
      case 'systemd':
        return stopUnit(supervisor.unit, () => endProcess(record));
      case 'static-pod': {
        const sockets = (await readSockets()).filter(({ port }) => record.ports.includes(port));
        await removeManifest(supervisor.manifest, undo.manifest);
        if ((await findKubelets()).length > 0) await waitForKubelet(record, sockets);
        return endProcess(record);
      }
      case 'none':
        return endProcess(record);
    }
  }

  async stop(port: number): Promise<UndoRecord> {
    const undo = this.undoFolder(port);
    const record = await this.#prepare(port, undo);
    if (record.phase === 'stopped') return record;
    await undo.write(record);
    if (record.supervisor.kind === 'systemd') await blockUnit(record.supervisor.unit);
    await undo.write(record, 'stopping');
    await this.#end(record, undo);
    if (!(await becomesFree(port)) || (await runsAgain(record)))
      throw new Error(`the etcd on port ${port} was stopped, but something has started it again`);
    await changeParents(record.parents, 'after');
    await changeOwner(record, record.user, record.agent);
    await undo.write(record, 'stopped');
    return record;
  }

  /** Returns undefined if there was nothing to undo. */
  async start(port: number): Promise<UndoRecord | undefined> {
    const undo = this.undoFolder(port);
    const record = await undo.read();
    if (!record) return undefined;
    const { supervisor, phase, launch } = record;
    if (phase === 'stopping') await endProcess(record);
    if (phase === 'stopped' && (await isListening(port)) && !(await runsAgain(record))) {
      // The record is from an earlier import, whose member has been released since.
      if (await this.#findRunning(port)) return undefined;
      throw new Error(`the old etcd cannot be started while another program listens on port ${port}`);
    }
    await undo.write(record, 'starting');
    await changeOwner(record, record.agent, record.user, true);
    await changeParents(record.parents, 'before');
    if (supervisor.kind === 'systemd') await startUnit(supervisor.unit);
    else if (supervisor.kind === 'static-pod')
      await restoreManifest(supervisor.manifest, undo.manifest, record.manifestMode ?? 0o600);
    else if (launch && !(await isListening(port)) && !(await runsAgain(record)))
      await startAgain(launch, record.user, record.argv, undo.program);
    await undo.clear();
    return record;
  }
}
