// Reads how a running etcd is configured, from its process.
import { stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { errorMessage, QuorateError, type Reason } from '../../../../shared/contracts/errors.ts';
import { TLS_FILE_FLAGS } from '../../../../shared/contracts/import.ts';
import { variableSettings } from '../../../../shared/contracts/settings.ts';
import { findConfigFile, readConfiguration } from '../../../../shared/etcd/configuration.ts';
import { ifReadable } from '../../host/mounts/paths.ts';
import type { OldEtcd } from '../old-etcd.ts';
import { findListeners, type ListeningSocket } from './listeners.ts';
import { findOpenDataDir, findOpenWalDir, isEtcdProgram, type ProcessDetails, readDetails } from './proc.ts';
import { isSameFile, ProcessFiles } from './process-files.ts';
import { configChanged, etcdEmbedded, etcdUnreadable } from './reasons.ts';
import { findSupervisor } from './supervisor.ts';

/** The kernel gives the time of the boot in whole seconds, so a process may have started this much later than it seems. */
const START_PRECISION_MS = 1000;
/** The kubelet and systemd delete these folders when the pod or the unit stops. */
const TEMPORARY = /\/volumes\/kubernetes\.io~empty-dir\/|\/tmp\/systemd-private-/;

const AGENT_CA_FILE = /\/tls\/[\w-]+\.[\w-]+\/(client|peer)-ca\.crt$/;

export interface ListeningProcess extends ProcessDetails {
  ports: number[];
}

interface Reader {
  host: string;
  agentUid: number;
}

export const isReason = (found: OldEtcd | Reason): found is Reason => 'code' in found;

/** Returns the processes on the wanted ports, and the sockets there whose process this user may not read. */
export async function findProcesses(
  isWanted: (port: number) => boolean,
): Promise<{ processes: ListeningProcess[]; hidden: ListeningSocket[] }> {
  const { listeners, hidden } = await findListeners(isWanted);
  const processes: ListeningProcess[] = [];
  for (const { pid, ports } of listeners) {
    const details = await readDetails(pid);
    if (details) processes.push({ ...details, ports });
  }
  return { processes, hidden };
}

const throwUnreadable = (host: string, what: string) => (error: unknown) => {
  const problem = `has ${what}, which cannot be read: ${errorMessage(error)}`;
  throw new QuorateError(
    etcdUnreadable(host, problem, 'Repair that first, because etcd would not start again either.'),
  );
};

async function readFlags(host: string, { argv, env, startedMs }: ProcessDetails, files: ProcessFiles) {
  const args = argv.slice(1);
  const path = findConfigFile(args, env);
  const fail = throwUnreadable(host, path ? `the configuration file ${path}` : 'a configuration');
  const file = path === undefined ? undefined : await files.read(path).catch(fail);
  const hasChanged = file && file.modifiedMs > startedMs + START_PRECISION_MS;
  const obstacles = hasChanged ? [configChanged(host, (await files.toHost(file.path)) ?? file.path)] : [];
  try {
    return { ...readConfiguration({ args, env, file: file?.bytes }), obstacles };
  } catch (error) {
    return fail(error);
  }
}

async function readTlsFiles(
  host: string,
  flags: OldEtcd['flags'],
  files: ProcessFiles,
): Promise<OldEtcd['tlsFiles']> {
  const found: OldEtcd['tlsFiles'] = {};
  for (const flag of TLS_FILE_FLAGS) {
    const given = flags[flag];
    if (!given) continue;
    const { path, bytes, modifiedMs } = await files
      .read(given)
      .catch(throwUnreadable(host, `the ${flag} ${given}`));
    found[flag] = { path: (await files.toHost(path)) ?? path, pem: bytes.toString(), modifiedMs };
  }
  return found;
}

/**
 * etcd reads its CAs only when it starts, so a newer file may lack one that it still accepts. An agent rewrites the files
 * of its own members, in their folders under `tls`, with every renewal, and restarts etcd if they have lost a CA.
 */
function checkTrustedCas(host: string, { startedMs }: ProcessDetails, files: OldEtcd['tlsFiles']): Reason[] {
  const changed = [files['trusted-ca-file'], files['peer-trusted-ca-file']].flatMap((file) =>
    file && file.modifiedMs > startedMs + START_PRECISION_MS && !AGENT_CA_FILE.test(file.path)
      ? file.path
      : [],
  );
  return [...new Set(changed)].map((path) => configChanged(host, path));
}

/** Quorate changes the owner only of files that etcd's user owns, so the agent could not write any others. */
async function checkOwners(
  { host, agentUid }: Reader,
  uid: number,
  dataDir: string,
  walDir: string,
): Promise<Reason[]> {
  if (uid === agentUid || agentUid === 0) return [];
  for (const path of [dataDir, join(dataDir, 'member'), join(dataDir, 'member/snap/db'), walDir]) {
    const owner = (await ifReadable(stat(path)))?.uid ?? uid;
    if (owner === uid || owner === agentUid) continue;
    const problem = `runs as uid ${uid}, but ${path} belongs to uid ${owner}, so it cannot be given to the agent`;
    return [
      etcdUnreadable(
        host,
        problem,
        `Make uid ${uid} the owner of ${dataDir} itself, and of everything in ${join(dataDir, 'member')} and ${walDir}.`,
      ),
    ];
  }
  return [];
}

async function readFolders(
  reader: Reader,
  process: ProcessDetails,
  files: ProcessFiles,
  openDataDir: string,
) {
  const data = await files.fromLink(openDataDir);
  const wal = await files.fromLink(findOpenWalDir(process) ?? join(openDataDir, 'member/wal'));
  const [dataDir, walDir] = [await files.toHost(data), await files.toHost(wal)];
  const isMoved = dataDir !== data || walDir !== wal;
  if (dataDir && walDir && !TEMPORARY.test(`${dataDir} ${walDir}`))
    return {
      dataDir,
      walDir,
      isMoved,
      obstacles: await checkOwners(reader, process.user.uid, dataDir, walDir),
    };
  const lost = dataDir && !TEMPORARY.test(dataDir) ? wal : data;
  const obstacle = etcdUnreadable(
    reader.host,
    `keeps its data in ${lost}, which has been deleted, or exists only for as long as its container does`,
    'Do not stop it. Save a snapshot, and replace the member with one whose data is in a folder of the host.',
  );
  return { dataDir: dataDir ?? data, walDir: walDir ?? wal, isMoved, obstacles: [obstacle] };
}

async function describeEtcd(
  reader: Reader,
  process: ListeningProcess,
  openDataDir: string,
): Promise<OldEtcd> {
  const { pid, startId, ports, env, exe } = process;
  const files = new ProcessFiles(process);
  const { flags, fromVariables, ignored, obstacles } = await readFlags(reader.host, process, files);
  const folders = await readFolders(reader, process, files, openDataDir);
  const tlsFiles = await readTlsFiles(reader.host, flags, files);
  const isInContainer = folders.isMoved || (await files.hasOwnRoot());
  const supervision = await findSupervisor(reader.host, process, isInContainer);
  // A package upgrade may have replaced the program, and a container's is not on the host at all.
  const running = `/proc/${pid}/exe`;
  return {
    pid,
    startId,
    ports,
    supervisor: supervision.supervisor,
    program: (await isSameFile(exe, running)) ? exe : running,
    flags,
    fromVariables,
    ignored,
    goVariables: variableSettings(env),
    isInContainer,
    dataDir: folders.dataDir,
    walDir: folders.walDir,
    tlsFiles,
    obstacles: [
      ...obstacles,
      ...checkTrustedCas(reader.host, process, tlsFiles),
      ...folders.obstacles,
      ...supervision.obstacles,
    ],
  };
}

/** Returns undefined for a process that has no etcd database open. */
export async function readEtcd(
  reader: Reader,
  process: ListeningProcess,
): Promise<OldEtcd | Reason | undefined> {
  const openDataDir = findOpenDataDir(process);
  if (openDataDir === undefined) return undefined;
  if (!isEtcdProgram(process.exe)) return etcdEmbedded(reader.host, basename(process.exe));
  if (process.isSetuid)
    return etcdUnreadable(
      reader.host,
      'runs as a setuid program',
      'Start it as the user that it should run as.',
    );
  return describeEtcd(reader, process, openDataDir).catch((error) =>
    error instanceof QuorateError
      ? error.toJSON()
      : etcdUnreadable(
          reader.host,
          `cannot be read: ${errorMessage(error)}`,
          'Check that it still runs, and try again.',
        ),
  );
}
