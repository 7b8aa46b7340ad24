import type { MemberRecord } from '../../../services/agent/member/record.ts';
import type { EtcdProcess, Exit } from '../../../services/agent/ports.ts';
import { memberClientUrl, memberPeerUrl } from '../../../shared/contracts/address.ts';
import type { Assignment, JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { parseNotices } from '../../../shared/contracts/predecessors.ts';
import { deriveClusterId, deriveFounderId } from '../../../shared/etcd/ids.ts';
import { minorVersion } from '../../../shared/etcd/version.ts';
import { type Contents, type Copy, newCopy } from './data.ts';
import type { Network } from './network.ts';
import type { OldSupervisor } from './old-supervisor.ts';
import type { Process } from './process.ts';
import { Programs, REJECTED_FLAG } from './programs.ts';
import { Group, type Node } from './raft.ts';
import type { ModelFiles } from './signer.ts';

export interface Folder {
  /** The cluster and member that the raft log belongs to, once etcd has written one. */
  wal?: { clusterId: string; memberId: string };
  known?: Node['known'];
  copy?: Copy;
}

export interface RunningEtcd {
  assignment: JoinedAssignment;
  /** Its TLS files when it was started, which is when etcd reads its CAs. */
  startedWith?: ModelFiles;
  /** Undefined while etcd boots. */
  node?: Node;
  /** Whether etcd has been asked to stop. */
  stopping?: boolean;
  /** Whether its files have been deleted, so that the data is lost when the process exits. */
  filesDeleted?: boolean;
  handle: Omit<EtcdProcess, 'exited' | 'stop'>;
  onExit: ((exit: Exit) => void)[];
}

/** Hooks through which the judges see what happens on a host. */
export interface HostWatcher {
  wroteBeneathMount?(host: SimHost): void;
  launching?(host: SimHost, assignment: JoinedAssignment, version: string): void;
  installed?(host: SimHost, member: string): void;
  seeded?(host: SimHost, assignment: JoinedAssignment, contents: Contents): void;
  startedEmpty?(host: SimHost, memberId: string): void;
  serving?(host: SimHost, etcd: RunningEtcd): void;
  stopping?(host: SimHost, etcd: RunningEtcd): void;
  exited?(host: SimHost, etcd: RunningEtcd, exit: Exit): void;
  /** Called when the host reports that it has no etcd binary for an assignment. */
  unfit?(host: SimHost, assignment: Assignment): void;
  settingAside?(host: SimHost, assignment: Assignment, folder: Folder): void;
}

/** A simulated machine, with a disk for its agent, a data volume, and etcd processes that outlive the agent. */
export class SimHost {
  readonly name: string;
  address: string;
  agentId: string;
  on = false;
  mounted = true;
  /** When the volume last went away under a running agent. */
  unmountedAt = -Infinity;
  /** How long etcd takes to open its peer port. `catchUpMs` is how long a new member takes to catch up. */
  bootMs = 50;
  catchUpMs = 20;
  /** How long it takes to restore a snapshot, or to salvage one. */
  restoreMs = 30;
  restoreTool: 'plain' | 'bumping' = 'bumping';
  roomToDefragment = true;
  hasSlowDisk = false;
  zone: string | undefined;
  spareFor: string[] | undefined;
  readonly programs = new Programs();
  records = new Map<string, MemberRecord>();
  /** Certificates and data folders are both keyed by member incarnation. */
  certificates = new Map<string, ModelFiles>();
  volume = new Map<string, Folder>();
  readonly running = new Map<string, RunningEtcd>();
  /** The code of the agent's diagnosis of each member's last exit. */
  readonly lastWords = new Map<string, string>();
  /** The agent that last asked an etcd to stop, and when. */
  lastStop: { by: Process; at: number } | undefined;
  /** What ran etcd here before an import, if anything did. */
  old: OldSupervisor | undefined;
  readonly network: Network;
  readonly watchers: HostWatcher[];
  readonly #firstAddress: string;
  #pids = 0;

  constructor(name: string, address: string, network: Network, watchers: HostWatcher[] = []) {
    this.name = name;
    this.address = address;
    this.#firstAddress = address;
    this.agentId = network.dice.id();
    this.network = network;
    this.watchers = watchers;
  }

  get hasMoved() {
    return this.address !== this.#firstAddress;
  }

  powerOn() {
    this.on = true;
    this.network.owners.set(this.address, this.name);
  }

  powerOff() {
    this.on = false;
    this.network.owners.delete(this.address);
    this.old?.root?.kill();
    for (const etcd of this.running.values()) this.exit(etcd, { signal: 'SIGKILL' });
  }

  exit(etcd: RunningEtcd, exit: Exit, lastWords = 'etcd-exited') {
    const { member } = etcd.assignment;
    if (this.running.get(member) !== etcd) return;
    this.running.delete(member);
    this.lastWords.set(member, lastWords);
    if (etcd.filesDeleted) this.volume.delete(member);
    if (etcd.node) {
      const folder = this.volume.get(member);
      if (folder) folder.known = etcd.node.known;
      this.network.detach(etcd.node);
    }
    for (const watcher of this.watchers) watcher.exited?.(this, etcd, exit);
    for (const listener of etcd.onExit) listener(exit);
  }

  /** Starts etcd as its command line would: from its raft log if it has one, else as its assignment says. */
  launch(assignment: JoinedAssignment) {
    const version = this.programs.choose(assignment);
    for (const watcher of this.watchers) watcher.launching?.(this, assignment, version);
    this.programs.pin(assignment.member, version);
    const etcd: RunningEtcd = {
      assignment,
      handle: { pid: ++this.#pids, address: this.address, tls: assignment.placement.tls === true, version },
      startedWith: assignment.spec.pki && this.certificates.get(assignment.member),
      onExit: [],
    };
    this.running.set(assignment.member, etcd);
    const { broken } = this.programs;
    if (broken?.version === version)
      this.network.time.after(broken.afterMs, () => this.exit(etcd, { code: 2 }));
    if (REJECTED_FLAG in assignment.spec.settings)
      this.network.time.after(20, () => this.exit(etcd, { code: 2 }, 'setting-rejected'));
    this.network.time.after(
      this.bootMs,
      () => this.running.get(assignment.member) === etcd && this.#boot(etcd),
    );
    return etcd;
  }

  #boot(etcd: RunningEtcd) {
    const { assignment } = etcd;
    const placement = { ...assignment.placement, address: this.address };
    const [peerUrl, clientUrl] = [memberPeerUrl(placement), memberClientUrl(placement)];
    if (this.network.listeners.has(peerUrl)) return this.exit(etcd, { code: 1 }, 'port-busy');
    const folder = this.volume.get(assignment.member) ?? {};
    const { version } = etcd.handle;
    if (minorVersion(version) < folder.copy?.minor) return this.exit(etcd, { code: 1 }, 'data-too-new');
    const first = !folder.wal;
    const born = first ? this.#firstStart(assignment, peerUrl, version) : undefined;
    if (typeof born === 'string') return this.exit(etcd, { code: 1 }, born);
    if (born) {
      this.volume.set(assignment.member, Object.assign(folder, born));
      for (const watcher of this.watchers) watcher.startedEmpty?.(this, born.wal.memberId);
    }
    etcd.node = {
      ...{
        host: this.name,
        id: folder.wal.memberId,
        peerUrl,
        clientUrl,
        version,
        copy: folder.copy,
        frozen: false,
        ready: false,
        known: folder.known,
      },
      group: this.network.groups.get(folder.wal.clusterId),
      clientCa: placement.tls ? assignment.spec.pki?.clientCa : undefined,
      notices: () =>
        placement.tls
          ? parseNotices(this.certificates.get(assignment.member)?.names.join() ?? '')
          : (assignment.predecessors ?? []),
      catchUpMs: first && !assignment.identity.founder ? this.catchUpMs : 5,
      expel: () => this.network.time.after(20, () => this.exit(etcd, { code: 0 }, 'member-removed')),
    };
    this.network.attach(etcd.node);
    for (const watcher of this.watchers) watcher.serving?.(this, etcd);
  }

  /** Creates a founder's data folder from a snapshot. As with etcd's tools, the new ids are derived from the token. */
  restore(assignment: JoinedAssignment, contents: Contents, bump: number) {
    const { initialCluster } = assignment.identity;
    const { peerUrl } = initialCluster.find(({ host }) => host === this.name);
    const copy = { ...newCopy(contents.revision + bump), alarms: contents.alarms };
    const urls = initialCluster.map((member) => member.peerUrl);
    this.volume.set(assignment.member, this.#found(assignment, urls, peerUrl, copy));
    for (const watcher of this.watchers) watcher.seeded?.(this, assignment, contents);
  }

  /** Returns the raft log that etcd creates in an empty folder, or the reason code with which it exits instead. */
  #firstStart(assignment: JoinedAssignment, peerUrl: string, version: string): Required<Folder> | string {
    const { identity } = assignment;
    const { listeners, routed } = this.network;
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
      if (!same || !asked.group.data.admits(minorVersion(version))) return 'etcd-exited';
      const memberId = asked.known.find((member) => member.peerUrl === peerUrl).id;
      return { wal: { clusterId: asked.group.clusterId, memberId }, known: asked.known, copy: newCopy() };
    }
    const folder = this.#found(assignment, urls, peerUrl, newCopy());
    const hasRun = ({ known }: Node) =>
      known.some(({ id, clientUrl }) => id === folder.wal.memberId && clientUrl);
    return peers.some(hasRun) ? 'data-lost' : folder;
  }

  #found(
    { identity, incarnation }: JoinedAssignment,
    urls: string[],
    peerUrl: string,
    copy: Copy,
  ): Required<Folder> {
    const { time, dice, groups, routed } = this.network;
    const known = urls.map((url, index) => ({
      id: deriveFounderId(url, incarnation),
      name: identity.initialCluster[index].host,
      peerUrl: url,
      learner: false,
    }));
    const wal = {
      clusterId: deriveClusterId(known.map(({ id }) => id)),
      memberId: deriveFounderId(peerUrl, incarnation),
    };
    if (!groups.has(wal.clusterId)) {
      const group = new Group(wal.clusterId, incarnation, known, time, dice, routed);
      Object.assign(group.data, { revision: copy.revision, alarms: copy.alarms });
      groups.set(wal.clusterId, group);
    }
    return { wal, known, copy };
  }
}
