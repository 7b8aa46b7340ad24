import { MemberRecord } from '../../../services/agent/member/record.ts';
import type { Data, EtcdProcess, Exit, Machine } from '../../../services/agent/ports.ts';
import type { Restorer } from '../../../services/agent/snapshots/restorer.ts';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { isImporting } from '../../../shared/contracts/import.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { parseSnapshot, snapshotOf } from './data.ts';
import { createDiskAccess, hostReason } from './disk.ts';
import type { RunningEtcd, SimHost } from './host.ts';
import { createImports, linkData } from './imports.ts';
import { OLD_MEMBER } from './old-supervisor.ts';
import type { Process } from './process.ts';
import { modelKey, parseInstalled } from './signer.ts';

/** The certificates that an imported cluster has are valid on every clock of a run. */
const INHERITED_UNTIL = '2040-01-01T00:00:00.000Z';

/** An etcd that is told to stop waits this long for its open watches. */
const REQUEST_TIMEOUT_MS = 7000;

const findFolder = (host: SimHost, { member }: Assignment) =>
  host.mounted ? host.volume.get(member) : undefined;
const dataFolder = ({ cluster, member }: Assignment) => `/data/${cluster}.${member}`;

function createProcessHandle(host: SimHost, etcd: RunningEtcd, process: Process): EtcdProcess {
  const { time, dice } = host.network;
  const exited = process.pending<Exit>((resolve) => etcd.onExit.push(resolve));
  const stop = async (graceMs: number) => {
    process.effect(() => {
      for (const watcher of host.watchers) watcher.stopping?.(host, etcd);
      etcd.stopping = true;
      host.lastStop = { by: process, at: time.now };
      if (etcd.node) Object.assign(etcd.node, { closing: true }).group.settle();
      const lingersMs = etcd.node?.watched ? Math.min(graceMs, REQUEST_TIMEOUT_MS) : 10;
      time.after(dice.chance(0.1) ? graceMs : lingersMs, () => host.exit(etcd, { signal: 'SIGTERM' }));
    });
    await exited;
  };
  return { ...etcd.handle, exited, stop };
}

function createRestorer(host: SimHost, process: Process): Restorer {
  const { look, write, touchVolume } = createDiskAccess(host, process);
  const failure = (code: string) => new QuorateError(hostReason(host, code));
  const work = async (signal: AbortSignal) => {
    await sleep(process, host.restoreMs, signal);
    signal.throwIfAborted();
  };
  return {
    tools: async () => [{ version: '3.5.37', bumps: host.restoreTool === 'bumping' }],
    checkRestore: ({ bootstrap }) =>
      look(() =>
        bootstrap.seed.bump > 0 && host.restoreTool !== 'bumping'
          ? hostReason(host, 'restore-tool-missing')
          : undefined,
      ),
    async restore(assignment, snapshot, signal) {
      const chunks: Uint8Array[] = [];
      for await (const chunk of snapshot) chunks.push(chunk);
      const contents = parseSnapshot(Buffer.concat(chunks));
      if (!contents) throw failure('restore-failed');
      await work(signal);
      await write(() => {
        if (!signal.aborted && touchVolume() && !findFolder(host, assignment)?.wal)
          host.restore(assignment, contents, assignment.bootstrap.seed.bump);
      });
    },
    async verify({ snapshot: { hashed } }, snapshot, signal) {
      const chunks: Uint8Array[] = [];
      for await (const chunk of snapshot) chunks.push(chunk);
      const { revision } = parseSnapshot(Buffer.concat(chunks));
      await work(signal);
      return { revision, hash: `${hashed?.revision}`, compactRevision: 0, etcdVersion: 'modelled' };
    },
    async *salvage(assignment, signal) {
      const folder = findFolder(host, assignment);
      if (host.mounted && !folder?.wal) throw failure('data-lost');
      if (!folder?.wal || host.running.has(assignment.member)) throw failure('salvage-failed');
      const { revision, alarms } = folder.copy;
      await work(signal);
      yield snapshotOf({ clusterId: folder.wal.clusterId, revision, alarms }, host.network.snapshotPages);
    },
    position: (assignment) =>
      look(() => {
        const copy = findFolder(host, assignment)?.copy;
        return copy && { term: copy.term, index: copy.revision };
      }),
  };
}

/** Returns the `Machine` through which one agent process uses a simulated host. */
export function createMachine(host: SimHost, process: Process): Machine {
  const { look, write, touchVolume } = createDiskAccess(host, process);
  const { programs, running } = host;
  const unwrittenKeys = new Map<string, string>();
  const reason = (code: string) => hostReason(host, code);
  const lackOfProgram = (assignment: Assignment) => {
    if (programs.choose(assignment)) return undefined;
    for (const watcher of host.watchers) watcher.unfit?.(host, assignment);
    return reason('version-mismatch');
  };
  const portsInUse = () =>
    [...running.values()].flatMap(({ assignment: { placement } }) => [
      placement.clientPort,
      placement.peerPort,
    ]);

  return {
    host: host.name,
    agent: host.agentId,
    address: host.address,
    ports: { first: 2379, last: 2384 },
    zone: host.zone,
    spareFor: host.spareFor,
    keyring: {
      load: async ({ member }) => host.certificates.get(member),
      loadInherited: async ({ spec, placement }) =>
        placement.tls && (!spec.pki || isImporting(spec)) ? { expiresAt: INHERITED_UNTIL } : undefined,
      async publicKey({ member }, which) {
        const current = which === 'current' && host.certificates.get(member)?.publicKey;
        if (!current && !unwrittenKeys.has(member))
          unwrittenKeys.set(member, modelKey(host.network.dice.id()));
        return current || unwrittenKeys.get(member);
      },
      forgetNewKey: ({ member }, publicKey) =>
        unwrittenKeys.get(member) === publicKey && unwrittenKeys.delete(member),
      install: ({ member }, publicKey, issued) =>
        write(() => {
          if (unwrittenKeys.get(member) === publicKey) unwrittenKeys.delete(member);
          host.certificates.set(member, parseInstalled(publicKey, issued, host.certificates.get(member)));
          for (const watcher of host.watchers) watcher.installed?.(host, member);
        }),
      discard: ({ member }) => write(() => void host.certificates.delete(member)),
    },
    imports: createImports(host, process),
    restorer: createRestorer(host, process),
    survey: (held) =>
      look(() => ({
        busyPorts: portsInUse().filter((port) => !held().includes(port)),
        holdings: host.mounted ? [...host.volume.keys()].filter((it) => it !== OLD_MEMBER) : [],
      })),
    unreplayableEntry: async () => undefined,
    etcdVersions: async () => programs.versions,
    loadRecords: () =>
      look(() =>
        [...host.records.values()].map((record) => MemberRecord.parse(JSON.parse(JSON.stringify(record)))),
      ),
    saveRecord: (record) => write(() => void host.records.set(record.assignment.member, record)),
    dropRecord: (record) => write(() => void host.records.delete(record.assignment.member)),
    check: (assignment, ports) =>
      look(() => {
        if (!host.mounted) return reason('volume-missing');
        const taken = ports !== 'held' && portsInUse().includes(assignment.placement.peerPort);
        return lackOfProgram(assignment) ?? (taken ? reason('port-busy') : undefined);
      }),
    checkLaunch: (assignment) => look(() => lackOfProgram(assignment)),
    checkDefrag: () => look(() => (host.roomToDefragment ? undefined : reason('disk-full'))),
    maintain: async () => (host.hasSlowDisk ? [reason('slow-disk')] : []),
    sampleProcess: () => ({ diskWaits: [] }),
    dataFolder,
    inspect: (assignment) =>
      look((): Data => {
        linkData(host, assignment);
        const folder = findFolder(host, assignment);
        return folder?.wal ? { kind: 'written', ...folder.wal } : { kind: folder ? 'prepared' : 'empty' };
      }),
    checkFiles: async ({ member }) =>
      running.get(member)?.filesDeleted ? reason('data-deleted') : undefined,
    linkDatabase: async () => undefined,
    wasFenced: async () => false,
    watchData: () => () => undefined,
    prepare: ({ member }) =>
      write(() => void (touchVolume() && host.volume.set(member, host.volume.get(member) ?? {}))),
    receivedBytes: async () => 0,
    setAside: (assignment) =>
      write(() => {
        const folder = findFolder(host, assignment);
        if (!folder) return undefined;
        for (const watcher of host.watchers) watcher.settingAside?.(host, assignment, folder);
        host.volume.delete(assignment.member);
        return `/data/set-aside/${assignment.member}`;
      }),
    find: ({ member }) =>
      look(() => (running.has(member) ? createProcessHandle(host, running.get(member), process) : undefined)),
    start: (assignment) =>
      write(() => {
        if (running.has(assignment.member))
          throw new Error(`${host.name} started a second etcd for one member`);
        return programs.choose(assignment) && createProcessHandle(host, host.launch(assignment), process);
      }).then((started) => started ?? Promise.reject(new QuorateError(reason('version-mismatch')))),
    installation: (assignment) =>
      look(() => {
        const version = programs.choose(assignment);
        return (
          version && { binary: 'etcd', version, dataDir: dataFolder(assignment), args: [], user: 'etcd' }
        );
      }),
    diagnose: ({ member }) => look(() => reason(host.lastWords.get(member) ?? 'etcd-exited')),
  };
}
