import type { Data, Enlisted, EtcdProcess, Exit, Held, Machine } from '../../../services/agent/machine.ts';
import { MemberRecord } from '../../../services/agent/record.ts';
import { clientUrlOf, peerUrlOf } from '../../../shared/contracts/address.ts';
import type { Assignment } from '../../../shared/contracts/assignment.ts';
import { clusterIdOf, founderIdOf } from '../../../shared/domain/identity.ts';
import type { Network } from './network.ts';
import type { Process } from './process.ts';
import { Group, type Node } from './raft.ts';
import { heldOf, MODEL_KEY } from './signer.ts';

interface Folder {
  /** Whose raft log it holds, once etcd has written one. */
  wal?: { clusterId: string; memberId: string };
  known?: Node['known'];
}

export interface RunningEtcd {
  assignment: Enlisted;
  /** Absent while it boots. */
  node?: Node;
  handle: Omit<EtcdProcess, 'exited' | 'stop'>;
  onExit: ((exit: Exit) => void)[];
}

/** What a host lets the judges see. */
export interface HostWatcher {
  wroteBeneathMount?(host: SimHost): void;
  launching?(host: SimHost, assignment: Enlisted): void;
  startedEmpty?(host: SimHost, memberId: string): void;
  serving?(host: SimHost, etcd: RunningEtcd): void;
  stopping?(host: SimHost, etcd: RunningEtcd): void;
  settingAside?(host: SimHost, assignment: Assignment, folder: Folder): void;
}

/** A machine: a disk for its agent, a data volume, and etcd processes that outlive the agent. */
export class SimHost {
  readonly name: string;
  address: string;
  agentId: string;
  on = false;
  mounted = true;
  /** How long etcd takes to open its peer port, and a new member to catch up. */
  bootMs = 50;
  catchUpMs = 20;
  records = new Map<string, MemberRecord>();
  /** By member incarnation, as is the volume. */
  certificates = new Map<string, Held>();
  volume = new Map<string, Folder>();
  readonly running = new Map<string, RunningEtcd>();
  readonly #lastWords = new Map<string, string>();
  readonly #network: Network;
  readonly #watchers: HostWatcher[];
  #pids = 0;

  constructor(name: string, address: string, network: Network, watchers: HostWatcher[] = []) {
    this.name = name;
    this.address = address;
    this.agentId = network.dice.id();
    this.#network = network;
    this.#watchers = watchers;
  }

  powerOn() {
    this.on = true;
    this.#network.owners.set(this.address, this.name);
  }

  powerOff() {
    this.on = false;
    this.#network.owners.delete(this.address);
    for (const etcd of this.running.values()) this.exit(etcd, { signal: 'SIGKILL' });
  }

  exit(etcd: RunningEtcd, exit: Exit, lastWords = 'etcd-exited') {
    const { member } = etcd.assignment;
    if (this.running.get(member) !== etcd) return;
    this.running.delete(member);
    this.#lastWords.set(member, lastWords);
    if (etcd.node) {
      const folder = this.volume.get(member);
      if (folder) folder.known = etcd.node.known;
      this.#network.detach(etcd.node);
    }
    for (const listener of etcd.onExit) listener(exit);
  }

  /** Starts etcd as its command line would: from its raft log if it has one, else as its assignment says. */
  launch(assignment: Enlisted) {
    const etcd: RunningEtcd = {
      assignment,
      handle: { pid: ++this.#pids, address: this.address, version: '3.4.23' },
      onExit: [],
    };
    this.running.set(assignment.member, etcd);
    this.#network.time.after(
      this.bootMs,
      () => this.running.get(assignment.member) === etcd && this.#boot(etcd),
    );
    return etcd;
  }

  #boot(etcd: RunningEtcd) {
    const { assignment } = etcd;
    const placement = { ...assignment.placement, address: this.address };
    const [peerUrl, clientUrl] = [peerUrlOf(placement), clientUrlOf(placement)];
    if (this.#network.listeners.has(peerUrl)) return this.exit(etcd, { code: 1 }, 'port-busy');
    const folder = this.volume.get(assignment.member) ?? {};
    const first = !folder.wal;
    const born = first ? this.#firstStart(assignment, peerUrl) : undefined;
    if (typeof born === 'string') return this.exit(etcd, { code: 1 }, born);
    if (born) {
      this.volume.set(assignment.member, Object.assign(folder, born));
      for (const watcher of this.#watchers) watcher.startedEmpty?.(this, born.wal.memberId);
    }
    etcd.node = {
      ...{
        host: this.name,
        id: folder.wal.memberId,
        peerUrl,
        clientUrl,
        frozen: false,
        ready: false,
        known: folder.known,
      },
      group: this.#network.groups.get(folder.wal.clusterId),
      catchUpMs: first && !assignment.identity.founder ? this.catchUpMs : 5,
      expel: () => this.#network.time.after(20, () => this.exit(etcd, { code: 0 }, 'member-removed')),
    };
    this.#network.attach(etcd.node);
    for (const watcher of this.#watchers) watcher.serving?.(this, etcd);
  }

  /** The raft log that etcd creates in an empty folder, or why it exits instead. */
  #firstStart({ identity, incarnation }: Enlisted, peerUrl: string): Required<Folder> | string {
    const { time, dice, groups, listeners, routed } = this.#network;
    const urls = identity.initialCluster.map((member) =>
      member.host === this.name ? peerUrl : member.peerUrl,
    );
    const peers = urls
      .flatMap((url) => listeners.get(url) ?? [])
      .filter((node) => !node.frozen && routed(this.name, node.host));
    if (!identity.founder) {
      const [asked] = peers;
      const same =
        asked?.known.length === urls.length && asked.known.every((member) => urls.includes(member.peerUrl));
      if (!same) return 'etcd-exited';
      const memberId = asked.known.find((member) => member.peerUrl === peerUrl).id;
      return { wal: { clusterId: asked.group.clusterId, memberId }, known: asked.known };
    }
    const known = urls.map((url, index) => ({
      id: founderIdOf(url, incarnation),
      name: identity.initialCluster[index].host,
      peerUrl: url,
      learner: false,
    }));
    const wal = {
      clusterId: clusterIdOf(known.map(({ id }) => id)),
      memberId: founderIdOf(peerUrl, incarnation),
    };
    if (peers.some((node) => node.known.some(({ id, clientUrl }) => id === wal.memberId && clientUrl)))
      return 'data-lost';
    if (!groups.has(wal.clusterId))
      groups.set(wal.clusterId, new Group(wal.clusterId, known, time, dice, routed));
    return { wal, known };
  }

  #handleFor(etcd: RunningEtcd, process: Process): EtcdProcess {
    const exited = process.pending<Exit>((resolve) => etcd.onExit.push(resolve));
    const stop = async (graceMs: number) => {
      process.effect(() => {
        for (const watcher of this.#watchers) watcher.stopping?.(this, etcd);
        this.#network.time.after(this.#network.dice.chance(0.1) ? graceMs : 10, () =>
          this.exit(etcd, { signal: 'SIGTERM' }),
        );
      });
      await exited;
    };
    return { ...etcd.handle, exited, stop };
  }

  /** This host as one run of its agent sees it. */
  machineFor(process: Process): Machine {
    const { time, dice } = this.#network;
    const look = <T>(see: () => T) =>
      process.pending<T>((resolve) => time.after(dice.between(0.1, 1), () => resolve(see())));
    const write = <T>(act: () => T) =>
      process.pending<T>((resolve) =>
        process.after(dice.between(1, 5), () => process.effect(() => resolve(act()))),
      );
    const folderOf = ({ member }: Assignment) => (this.mounted ? this.volume.get(member) : undefined);
    const reason = (code: string) => ({
      code,
      host: this.name,
      message: `${this.name}: ${code}`,
      hint: 'modelled',
    });
    const touchVolume = () =>
      this.mounted || this.#watchers.map((watcher) => watcher.wroteBeneathMount?.(this));

    return {
      host: this.name,
      agent: this.agentId,
      address: this.address,
      ports: { first: 2379, last: 2384 },
      keyring: {
        held: async ({ member }) => this.certificates.get(member),
        publicKey: async () => MODEL_KEY,
        install: ({ member }, { peer }) => write(() => void this.certificates.set(member, heldOf(peer))),
        discard: ({ member }) => write(() => void this.certificates.delete(member)),
      },
      survey: () =>
        look(() => ({
          etcdVersions: ['3.4.23'],
          busyPorts: [],
          holdings: this.mounted ? [...this.volume.keys()] : [],
        })),
      loadRecords: () =>
        look(() =>
          [...this.records.values()].map((record) => MemberRecord.parse(JSON.parse(JSON.stringify(record)))),
        ),
      saveRecord: (record) => write(() => void this.records.set(record.assignment.member, record)),
      dropRecord: (record) => write(() => void this.records.delete(record.assignment.member)),
      check: ({ placement }) =>
        look(() => {
          if (!this.mounted) return reason('volume-missing');
          const taken = [...this.running.values()].some(
            ({ assignment }) => assignment.placement.peerPort === placement.peerPort,
          );
          return taken ? reason('port-busy') : undefined;
        }),
      tend: async () => [],
      dataFolder: ({ cluster, member }) => `/data/${cluster}.${member}`,
      inspect: (assignment) =>
        look((): Data => {
          const folder = folderOf(assignment);
          return folder?.wal ? { kind: 'written', ...folder.wal } : { kind: folder ? 'prepared' : 'empty' };
        }),
      prepare: ({ member }) =>
        write(() => void (touchVolume() && this.volume.set(member, this.volume.get(member) ?? {}))),
      receivedBytes: async () => 0,
      setAside: (assignment) =>
        write(() => {
          const folder = folderOf(assignment);
          if (!folder) return undefined;
          for (const watcher of this.#watchers) watcher.settingAside?.(this, assignment, folder);
          this.volume.delete(assignment.member);
          return `/data/set-aside/${assignment.member}`;
        }),
      find: ({ member }) =>
        look(() =>
          this.running.has(member) ? this.#handleFor(this.running.get(member), process) : undefined,
        ),
      start: (assignment) =>
        write(() => {
          if (this.running.has(assignment.member))
            throw new Error(`${this.name} started a second etcd for one member`);
          for (const watcher of this.#watchers) watcher.launching?.(this, assignment);
          return this.#handleFor(this.launch(assignment), process);
        }),
      diagnose: ({ member }) => look(() => reason(this.#lastWords.get(member) ?? 'etcd-exited')),
    };
  }
}
