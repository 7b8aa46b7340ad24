// The interfaces through which the agent's loops use the host. `host/` implements them, and so does the simulator.

import type { PortRange } from '../../shared/contracts/address.ts';
import type { Assignment, JoinedAssignment } from '../../shared/contracts/assignment.ts';
import type { MemberCertificates } from '../../shared/contracts/certificates.ts';
import type { Reason } from '../../shared/contracts/errors.ts';
import type { Installation } from '../../shared/contracts/handover.ts';
import type { TlsRevisions } from '../../shared/contracts/pki.ts';
import type { Notice } from '../../shared/contracts/predecessors.ts';
import type { EtcdStatus, Report } from '../../shared/contracts/report.ts';
import type { HostSurveyAnswer, SurveyRequest } from '../../shared/contracts/survey.ts';
import type { Lifetime } from '../../shared/domain/model/certificates.ts';
import type { Endpoint } from '../../shared/etcd/client.ts';
import type { MemberRecord } from './member/record.ts';
import type { Restorer } from './snapshots/restorer.ts';

export type HostSurvey = Pick<Report, 'busyPorts' | 'holdings' | 'inheritedFolders' | 'problems'>;

export interface Exit {
  /** Both fields are unknown for a process that an earlier run of the agent started. */
  code?: number;
  signal?: string;
}

export interface EtcdProcess {
  pid: number;
  /** The address that it advertises. */
  address: string;
  /** Whether it listens with TLS. */
  tls: boolean;
  version: string | undefined;
  exited: Promise<Exit>;
  /** Asks etcd to stop, kills it after `graceMs`, and resolves once it has exited. */
  stop(graceMs: number): Promise<void>;
}

/** What the kernel says of an etcd process at one instant. */
export interface ProcessSample {
  /** Why the process cannot run at all. */
  frozen?: Reason | undefined;
  /** The threads that wait for a disk. A wait keeps its `id` for as long as its thread does not run. */
  diskWaits: { id: string; where: string }[];
}

/** The contents of a member's data folder. */
export type Data =
  /** `prepared`: the folder was created for this member, and etcd has not yet written its log there. */
  | { kind: 'empty' | 'prepared' }
  | { kind: 'unreadable'; why: string }
  /** `cluster` is the name of the cluster that owns the data, if the folder records it. */
  | { kind: 'written'; clusterId: string; memberId: string; cluster?: string };

/** A complete set of a member's certificates that match its key. */
export interface InstalledCertificates extends Lifetime {
  validFrom: string;
  covers(address: string): boolean;
  /** Absent, like the revocation list, if the files come from a server of the first release. */
  revisions?: Omit<TlsRevisions, 'started'> | undefined;
}

/** Stores members' keys and certificates. It never returns a private key. */
export interface Keyring {
  load(assignment: Assignment): Promise<InstalledCertificates | undefined>;
  /**
   * Returns the member's public key. If it has none, or if `which` is `new`, this is the key of a new pair, which is
   * stored only with its certificates.
   */
  publicKey(assignment: Assignment, which: 'current' | 'new'): Promise<string>;
  /** Refreshes the copies of the TLS files that an imported member had, and returns when the first of them expires. */
  loadInherited(assignment: Assignment): Promise<{ expiresAt: string } | undefined>;
  /** Drops a new pair that has not been stored, if it has this public key. */
  forgetNewKey(assignment: Assignment, publicKey: string): void;
  install(assignment: Assignment, publicKey: string, certificates: MemberCertificates): Promise<void>;
  discard(assignment: Assignment): Promise<void>;
}

/** Lets a cluster's incarnations tell each other, without the bus, which of them have ended. */
export interface Notices {
  /** Reads the notices that a client port presents. Returns none if it is silent or not signed by the caller's CA. */
  read(from: Endpoint): Promise<Notice[]>;
  /** Presents the caller's notices to a client port, in case an agent listens there. The outcome is not reported. */
  send(to: Endpoint, notices: Notice[]): void;
  /** Listens on a stopped member's client port, if that is free. Resolves to a function that stops listening. */
  listen(
    assignment: Assignment,
    onNotices: (notices: Notice[], from: string) => void,
  ): Promise<() => Promise<void>>;
}

/** Finds, stops and starts the etcds that the agent did not start. Every method may be repeated after a crash. */
export interface Imports {
  /** Reads the etcds on the agent's ports, and changes nothing. The agent itself runs the members in `own`. */
  survey(request: SurveyRequest, own: Assignment[]): Promise<HostSurveyAnswer>;
  /** Finds the etcd that the old supervisor runs. Its `stop` does nothing. */
  findOld(assignment: Assignment): Promise<EtcdProcess | undefined>;
  /** Keeps the old etcd's program and links to its data, or returns why the agent could not run it as it runs now. */
  prepare(assignment: Assignment): Promise<Reason | undefined>;
  /** Returns why the old etcd can be neither stopped nor started now. */
  checkControl(assignment: Assignment): Promise<Reason | undefined>;
  /** Stops the old etcd for good, and gives its data to the agent. */
  stopOld(assignment: Assignment): Promise<void>;
  /** Undoes `stopOld`. */
  startOld(assignment: Assignment): Promise<void>;
  /** Lets the command that root may be running for this member exit. */
  dismiss(assignment: Assignment, outcome: 'taken' | 'not-taken'): Promise<void>;
}

/** The host's disks and processes. */
export interface Machine {
  readonly host: string;
  /** The agent's id, which is generated once for each agent folder. */
  readonly agent: string;
  readonly address: string;
  readonly ports: PortRange;
  readonly zone?: string;
  readonly spareFor?: string[];
  readonly keyring: Keyring;
  readonly restorer: Restorer;
  readonly notices: Notices;
  readonly imports: Imports;

  /** Finds the host's busy ports and data folders. `held` returns the ports that are assigned to members. */
  survey(held: () => number[]): Promise<HostSurvey>;
  /** Lists the etcd versions that the host can run. This is cheap unless a binary has changed. */
  etcdVersions(): Promise<string[]>;

  loadRecords(): Promise<MemberRecord[]>;
  /** Saves a record. Once this resolves, the record survives a power cut. */
  saveRecord(record: MemberRecord): Promise<void>;
  /** Deletes the record and log of a member that retired long ago. Its data stays where it was set aside. */
  dropRecord(record: MemberRecord): Promise<void>;

  /** Returns the first failed host check, and writes nothing permanent. `held` skips ports, which etcd may hold. */
  check(assignment: Assignment, ports?: 'held'): Promise<Reason | undefined>;
  /** Returns why etcd could not start with this version and metrics port. A port that it holds counts as free. */
  checkLaunch(assignment: Assignment): Promise<Reason | undefined>;
  /** Returns the index of the last entry since the raft snapshot that this etcd version could not replay, if any. */
  unreplayableEntry(assignment: Assignment, version: string): Promise<number | undefined>;
  /** Returns a reason if the disk has no room to defragment a database of this size. */
  checkDefrag(assignment: Assignment, status: EtcdStatus): Promise<Reason | undefined>;
  /** Returns a member's warnings, and trims its log. It is called periodically, with a `pid` while etcd runs. */
  maintain(
    assignment: Assignment,
    status: EtcdStatus | undefined,
    pid: number | undefined,
  ): Promise<Reason[]>;
  /** Looks at a member's etcd process. It touches no disk, so one that hangs cannot delay it. */
  sampleProcess(pid: number): ProcessSample;

  dataFolder(assignment: Assignment): string;
  inspect(assignment: Assignment): Promise<Data>;
  /** Reports files deleted under the etcd with this pid, and recreates the empty folders that it needs to serve. */
  checkFiles(assignment: Assignment, pid: number): Promise<Reason | undefined>;
  /** Lets etcd give snapshots again, until it exits, after {@link checkFiles} has found its database deleted. */
  linkDatabase(assignment: Assignment): Promise<void>;
  /** Calls `onChange` when a folder of the member's data is deleted. Returns a function that stops watching. */
  watchData(assignment: Assignment, onChange: () => void): () => void;
  /** Creates the data folder, so that `inspect` finds it `prepared`. */
  prepare(assignment: Assignment): Promise<void>;
  /** Returns how many bytes of a snapshot and of the raft log have arrived. */
  receivedBytes(assignment: Assignment): Promise<number>;
  /** Whether data is still where it was set aside. Returns true if that cannot be determined. */
  hasSetAsideData(folder: string): Promise<boolean>;
  /** Whether the data set aside in this folder holds the alarm with which a successor stops an old quorum. */
  wasFenced(assignment: Assignment, folder: string): Promise<boolean>;
  /** Moves the member's data aside. Returns its new folder, or undefined if there is no data. It is idempotent. */
  setAside(assignment: Assignment): Promise<string | undefined>;

  /** Finds the member's etcd, if an earlier run of the agent left it running. */
  find(assignment: Assignment): Promise<EtcdProcess | undefined>;
  /**
   * Starts etcd on this host's current address, as a process that outlives the agent. The member keeps the version that
   * it last ran, unless the assignment names another.
   */
  start(assignment: JoinedAssignment): Promise<EtcdProcess>;
  /** Describes how {@link start} would run etcd. Returns undefined if the host has no suitable binary. */
  installation(assignment: JoinedAssignment): Promise<Installation | undefined>;
  /** Explains why the member's etcd last exited, quoting its log where possible. */
  diagnose(assignment: Assignment, exit: Exit): Promise<Reason>;
}
