import { statSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import {
  type Assignment,
  type JoinedAssignment,
  memberSettings,
} from '../../../shared/contracts/assignment.ts';
import { errorMessage, QuorateError } from '../../../shared/contracts/errors.ts';
import { findOrigin } from '../../../shared/contracts/import.ts';
import { variableSettings } from '../../../shared/contracts/settings.ts';
import { deriveFenceId } from '../../../shared/etcd/ids.ts';
import { encodeFenceRequest } from '../../../shared/etcd/storage/raft-log.ts';
import { findUnreplayableEntry } from '../../../shared/etcd/storage/v2-requests.ts';
import { ifExists } from '../../../shared/runtime/files.ts';
import { bindable } from '../../../shared/runtime/network.ts';
import type { Log } from '../../../shared/runtime/runtime.ts';
import { etcdArgs } from '../etcd/args.ts';
import { DataFiles, dataDeleted, unlinkDatabase, watchDataFolders } from '../etcd/data-files.ts';
import {
  inspectData,
  isLabelledForAnother,
  linkImportedData,
  membersUnder,
  prepareData,
  raftLogHolds,
  setDataAside,
  snapshotBytes,
} from '../etcd/data-folder.ts';
import { deleteLog, trimLog } from '../etcd/log.ts';
import { systemNotices } from '../etcd/notices.ts';
import { findEtcd, moveToCgroup, startEtcd } from '../etcd/process.ts';
import { systemRestorer } from '../etcd/restore/restorer.ts';
import { listInheritedFolders } from '../import/inherited-files.ts';
import type { EtcdProcess, Imports, Machine } from '../ports.ts';
import { ensureAgentFolder, folderGuard } from './agent-folder.ts';
import { runChecksOrSayWhy } from './check-up.ts';
import { chooseBinary } from './checks/binary.ts';
import type { CheckContext } from './checks/check.ts';
import { checkAllButPorts, checkHost, checkLaunch } from './checks/index.ts';
import { findBusyPorts } from './checks/ports.ts';
import { checkRoomToDefrag } from './checks/room.ts';
import { checkDataVolume, checkVolume } from './checks/volume.ts';
import { explainExit } from './explain-exit.ts';
import type { FileKeyring } from './keyring.ts';
import { saveKnownVolume } from './mounts/known-volume.ts';
import { agentPaths, listLinkedFolders } from './options.ts';
import { sampleProcess } from './process/sample.ts';
import { Records } from './records.ts';
import { MemberGauges } from './warnings/gauges.ts';
import { RunningChecks } from './warnings/running-checks.ts';

/** Returns the name of the agent's user, or its uid if it has no name, as in many containers. */
function userName(): string {
  try {
    return userInfo().username;
  } catch {
    return `${process.geteuid?.()}`;
  }
}

/** Implements `Machine` for the host that this process runs on. */
export function systemMachine(
  context: CheckContext,
  agent: string,
  keyring: FileKeyring,
  imports: Imports,
  log: Log,
): Machine {
  const { options, binaryStore } = context;
  const { host, address, ports, zone, spareFor, listenAddress } = options;
  const paths = agentPaths(options);
  const device = statSync(options.dir).dev;
  const records = new Records(options.dir);
  const gauges = new Map<string, MemberGauges>();
  const idleChecks = new RunningChecks();
  const dataFiles = new Map<string, DataFiles>();
  const ensureFolder = folderGuard(options, agent);
  const warnCopyFailed = (error: unknown) =>
    void log.warn(`cannot keep a copy of a member's etcd: ${errorMessage(error)}`);

  const warnTrimFailed = (error: unknown) => log.warn(`cannot trim a member's log: ${errorMessage(error)}`);

  function gaugesOf({ member }: Assignment): MemberGauges {
    const known = gauges.get(member) ?? new MemberGauges(context);
    gauges.set(member, known);
    return known;
  }

  /** Checks the volume again, because it may have been unmounted while the member waited for its peers. */
  async function ensureVolume(): Promise<void> {
    const missing = await checkDataVolume(options);
    if (missing) throw new QuorateError(missing);
    await saveKnownVolume(options);
  }

  /** Moves etcd to its own control group. A failure is only logged, because etcd serves either way. */
  async function isolateCgroup({ pid }: EtcdProcess): Promise<void> {
    if (!options.etcdCgroup) return;
    await moveToCgroup(pid, options.etcdCgroup).catch((error) =>
      log.warn(`etcd (pid ${pid}) shares the agent's control group and its limits: ${errorMessage(error)}`),
    );
  }

  async function buildArgs(assignment: JoinedAssignment, version: string): Promise<string[]> {
    const [listenOn, tlsFiles] = await Promise.all([
      bindable(listenAddress ?? address),
      keyring.listFiles(assignment),
    ]);
    return etcdArgs(assignment, paths.data(assignment), address, listenOn, version, tlsFiles);
  }

  return {
    host,
    agent,
    address,
    ports,
    zone,
    spareFor,
    keyring: {
      load: (assignment) => keyring.load(assignment),
      loadInherited: (assignment) => keyring.loadInherited(assignment),
      publicKey: (assignment, which) => keyring.publicKey(assignment, which),
      forgetNewKey: (assignment, publicKey) => keyring.forgetNewKey(assignment, publicKey),
      install: (...args) => ensureFolder().then(() => keyring.install(...args)),
      discard: (assignment) => keyring.discard(assignment),
    },
    imports,
    notices: systemNotices(options, (member) => keyring.credentials(member)),
    restorer: systemRestorer({
      options,
      log,
      claimVolume: ensureVolume,
      binaryFor: (it) => chooseBinary(context, it),
      programs: () => context.binaryStore.programs(),
    }),

    async survey(held) {
      const [busyPorts, holdings, inheritedFolders] = await Promise.all([
        findBusyPorts(options, held),
        membersUnder(options.etcdDir),
        listInheritedFolders(options.dir),
      ]);
      const problems =
        held().length === 0 ? idleChecks.read(performance.now(), () => runChecksOrSayWhy(context)) : [];
      return { busyPorts, holdings, inheritedFolders, problems: problems.length > 0 ? problems : undefined };
    },
    etcdVersions: () => binaryStore.versions(),

    loadRecords: () =>
      records.load((cluster, { code, message, hint }) => log.error({ cluster, code, hint }, message)),
    async saveRecord(record) {
      await ensureFolder();
      await records.save(record);
    },
    async dropRecord(record) {
      await Promise.all([deleteLog(paths.log(record.assignment)), binaryStore.unpin(record.assignment)]);
      await records.drop(record);
    },

    check: async (assignment, ports) =>
      (await ensureAgentFolder(options, agent, device)) ??
      (await records.checkReadable(assignment)) ??
      (ports === 'held' ? checkAllButPorts : checkHost)(context, assignment),
    async checkLaunch(assignment) {
      const binary = await chooseBinary(context, assignment);
      // The binary is copied at this point, so that the member does not wait for the copy while it is down.
      if (!('code' in binary)) await binaryStore.ensureCopy(binary);
      return checkLaunch(context, assignment);
    },
    unreplayableEntry: (assignment, version) => findUnreplayableEntry(paths.data(assignment), version),
    checkDefrag: (assignment, status) => checkRoomToDefrag(options, assignment, status),
    async maintain(assignment, status, pid) {
      await trimLog(paths.log(assignment)).catch(warnTrimFailed);
      const unreadable = await records.checkReadable(assignment);
      const isOwn = findOrigin(assignment)?.taken ?? true;
      const copyWarning = isOwn
        ? status && (await binaryStore.maintain(assignment, status.version).catch(warnCopyFailed))
        : undefined;
      const tls = keyring.credentials(assignment.member)?.client;
      const measured = await gaugesOf(assignment).read(assignment, { status, pid, tls });
      return [unreadable, copyWarning, ...measured].flatMap((warning) => warning ?? []);
    },
    sampleProcess: (pid) => sampleProcess(host, pid),

    dataFolder: paths.data,
    async inspect(assignment) {
      await linkImportedData(paths.data(assignment), assignment);
      const data = await inspectData(paths.data(assignment), assignment);
      return data.kind === 'empty' && records.hasUnknownPast(assignment)
        ? {
            kind: 'unreadable',
            why: 'there is none, and the record of whether there was one could not be read',
          }
        : data;
    },
    async checkFiles(assignment, pid) {
      const folder = paths.data(assignment);
      const known = dataFiles.get(assignment.member);
      const files = known?.pid === pid ? known : new DataFiles(folder, pid);
      dataFiles.set(assignment.member, files);
      const missing = await files.missing();
      // Files on an unmounted volume are only out of reach, and nothing may be written in their place.
      if (missing.length > 0 && (await checkVolume(context, assignment))) return undefined;
      if (missing.length > 0) await files.recreateFolders();
      // An etcd that has just exited misses nothing, and another member's folder may have taken the place of its own.
      if (missing.length === 0 && (await isLabelledForAnother(folder, assignment))) return undefined;
      // etcd reads its certificates through this link for each connection.
      await keyring.link(assignment);
      return missing.length > 0 ? dataDeleted(host, folder, missing) : undefined;
    },
    async linkDatabase({ member }) {
      await dataFiles.get(member)?.linkDatabase();
    },
    watchData: (assignment, onChange) => watchDataFolders(paths.data(assignment), onChange),
    async prepare(assignment) {
      await ensureVolume();
      await prepareData(paths.data(assignment), assignment);
    },
    receivedBytes: (assignment) => snapshotBytes(paths.data(assignment)),
    // The data counts as present if its volume is missing or its folder cannot be read.
    hasSetAsideData: async (folder) =>
      (await ifExists(stat(folder)).catch(() => 'unreadable')) !== undefined ||
      (await checkDataVolume(options)) !== undefined,
    wasFenced: (assignment, folder) =>
      raftLogHolds(
        findOrigin(assignment) ? paths.setAside(assignment) : folder,
        encodeFenceRequest(deriveFenceId(assignment.incarnation)),
      ).catch((error) => {
        log.warn(
          { cluster: assignment.cluster },
          `cannot read the raft log in ${folder}: ${errorMessage(error)}`,
        );
        return false;
      }),
    async setAside(assignment) {
      const folder = paths.data(assignment);
      gauges.delete(assignment.member);
      dataFiles.delete(assignment.member);
      if (!(await checkDataVolume(options))) {
        await unlinkDatabase(folder);
        const aside = await setDataAside(folder, paths.setAside(assignment), assignment);
        // An imported member's own folder holds only links, so the operator is told where the data itself lies. The
        // folder above that may be a whole volume, with the data of later members in it.
        const origin = findOrigin(assignment);
        return aside && origin ? join(origin.dataDir, 'member') : aside;
      }
      // Waiting for a volume that may never return would keep the member leaving for ever. Its data stays where it is,
      // under a name that no other member will have. A member with no log file never had data.
      return (await ifExists(stat(paths.log(assignment)))) && folder;
    },

    async find(assignment) {
      const process = await findEtcd(paths.data(assignment));
      if (!process) return undefined;
      await Promise.all([keyring.link(assignment), isolateCgroup(process)]);
      // An imported member may advertise another name than its host's address.
      return process.address === assignment.placement.clientAddress
        ? { ...process, address: assignment.placement.address }
        : process;
    },
    async start(assignment) {
      const [chosen] = await Promise.all([chooseBinary(context, assignment), ensureVolume()]);
      if ('code' in chosen) throw new QuorateError(chosen);
      const [binary, args] = await Promise.all([
        binaryStore.prepareFile(chosen),
        buildArgs(assignment, chosen.version),
        keyring.link(assignment),
        unlinkDatabase(paths.data(assignment)),
      ]);
      const env = variableSettings(memberSettings(assignment));
      const process = await startEtcd({ binary, args, env, address, log: paths.log(assignment) });
      await isolateCgroup(process);
      // The pin is written while etcd boots. If a crash or a full disk prevents that, the binary store repairs it.
      await binaryStore.pin(assignment, binary).catch(warnCopyFailed);
      return process;
    },
    async installation(assignment) {
      const chosen = await chooseBinary(context, assignment);
      if ('code' in chosen) return undefined;
      const { version } = chosen;
      const copy = (await binaryStore.lastRunBy(assignment))?.copy;
      const binary = copy?.version === version ? copy.path : chosen.path;
      // Notices mean nothing to an etcd that runs without Quorate.
      const args = await buildArgs({ ...assignment, predecessors: undefined }, version);
      const env = variableSettings(memberSettings(assignment));
      return {
        binary,
        version,
        dataDir: paths.data(assignment),
        args,
        env,
        user: userName(),
        linkedFolders: listLinkedFolders(options, assignment),
      };
    },
    diagnose: (assignment, exit) =>
      explainExit(context, assignment, exit, gaugesOf(assignment).hasOomKilled()),
  };
}
