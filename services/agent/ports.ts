import type { PortRange } from '../../shared/contracts/address.ts';
import type { Assignment, JoinedAssignment } from '../../shared/contracts/assignment.ts';
import type { MemberCertificates } from '../../shared/contracts/certificates.ts';
import type { Reason } from '../../shared/contracts/errors.ts';
import type { Installation } from '../../shared/contracts/handover.ts';
import type { Notice } from '../../shared/contracts/predecessors.ts';
import type { EtcdStatus, Report } from '../../shared/contracts/report.ts';
import type { Lifetime } from '../../shared/domain/model/certificates.ts';
import type { Endpoint } from '../../shared/etcd/client.ts';
import type { MemberRecord } from './member/record.ts';
import type { Restorer } from './snapshots/restorer.ts';

export type Offer = Pick<Report, 'busyPorts' | 'holdings'>;

export interface Exit {
  /** Neither is known of a process that an earlier run of the agent started. */
  code?: number;
  signal?: string;
}

export interface EtcdProcess {
  pid: number;
  /** The address that it advertises. */
  address: string;
  version: string | undefined;
  exited: Promise<Exit>;
  /** Asks it to stop, kills it after `graceMs`, and resolves once it is gone. */
  stop(graceMs: number): Promise<void>;
}

/** What lies in a member's data folder. */
export type Data =
  /** `prepared`: it is the folder that was made for this member, and etcd has not written its log there yet. */
  | { kind: 'empty' | 'prepared' }
  | { kind: 'unreadable'; why: string }
  /** `cluster` is the name of the cluster that the data belongs to, if the folder says. */
  | { kind: 'written'; clusterId: string; memberId: string; cluster?: string };

/** A member's certificates, which are all there and fit its key. */
export interface InstalledCertificates extends Lifetime {
  validFrom: string;
  covers(address: string): boolean;
}

/** Members' keys and certificates. No private key comes out of it. */
export interface Keyring {
  held(assignment: Assignment): Promise<InstalledCertificates | undefined>;
  /** Makes the member a key if it has none. */
  publicKey(assignment: Assignment): Promise<string>;
  install(assignment: Assignment, certificates: MemberCertificates): Promise<void>;
  discard(assignment: Assignment): Promise<void>;
}

/** How members of different incarnations of a cluster tell each other which have ended, with no bus. */
export interface Notices {
  /** Those that the etcd on a client port presents. None if it does not answer, or is not signed by the caller's CA. */
  read(from: Endpoint): Promise<Notice[]>;
  /** Presents the caller's own to a client port, in case an agent listens there. It says nothing of the outcome. */
  send(to: Endpoint, notices: Notice[]): void;
  /** Listens on the client port of a member that does not run, if that is free, until the result is called. */
  listen(
    assignment: Assignment,
    onNotices: (notices: Notice[], from: string) => void,
  ): Promise<() => Promise<void>>;
}

/** The host, as the agent's loops see it: its disks and processes. A simulator supplies its own. */
export interface Machine {
  readonly host: string;
  /** Made once for each agent folder. */
  readonly agent: string;
  readonly address: string;
  readonly ports: PortRange;
  readonly keyring: Keyring;
  readonly restorer: Restorer;
  readonly notices: Notices;

  /** What the host offers now. `held` gives the ports that members have been given. */
  survey(held: () => number[]): Promise<Offer>;
  /** The versions that it can run now. This is cheap unless a file has changed. */
  etcdVersions(): Promise<string[]>;

  loadRecords(): Promise<MemberRecord[]>;
  /** When this resolves, the record survives a power cut. */
  saveRecord(record: MemberRecord): Promise<void>;
  /** Deletes the record and the log of a member that retired long ago. Its data stays where it was set aside. */
  dropRecord(record: MemberRecord): Promise<void>;

  /** The first host check that fails. It writes nothing that lasts. `held`: an etcd of the agent's may have the ports. */
  check(assignment: Assignment, ports?: 'held'): Promise<Reason | undefined>;
  /** Why etcd could not start with this assignment's version and metrics port. What its running etcd holds is free. */
  checkLaunch(assignment: Assignment): Promise<Reason | undefined>;
  /** The index of the last entry since the member's raft snapshot that this version of etcd could not replay, if any. */
  unreplayableEntry(assignment: Assignment, version: string): Promise<number | undefined>;
  /** Why the disk has no room to defragment a database of this size. */
  checkDefrag(assignment: Assignment, status: EtcdStatus): Promise<Reason | undefined>;
  /** What is worth a warning on a running member. Called now and then, it also trims the member's log. */
  maintain(assignment: Assignment, status: EtcdStatus | undefined): Promise<Reason[]>;

  dataFolder(assignment: Assignment): string;
  inspect(assignment: Assignment): Promise<Data>;
  /** Which files are gone from under the etcd with this pid, if any. It makes anew the empty folders that keep etcd serving. */
  checkFiles(assignment: Assignment, pid: number): Promise<Reason | undefined>;
  /** Lets an etcd whose database {@link checkFiles} has found gone give snapshots again, for as long as it runs. */
  linkDatabase(assignment: Assignment): Promise<void>;
  /** Calls back when a folder of the member's data is deleted. Returns the function that stops it. */
  watchData(assignment: Assignment, onChange: () => void): () => void;
  /** Makes the data folder, so that `inspect` finds it `prepared`. */
  prepare(assignment: Assignment): Promise<void>;
  /** How much of a snapshot and of the raft log has arrived. */
  receivedBytes(assignment: Assignment): Promise<number>;
  /** Whether data still lies where it was set aside. True if that cannot be told. */
  keepsSetAside(folder: string): Promise<boolean>;
  /** Whether the data that was set aside in this folder holds the alarm with which a successor stops an old quorum. */
  wasFenced(assignment: Assignment, folder: string): Promise<boolean>;
  /** Moves the member's data out of the way, and says where to. Undefined if there is none. Repeatable. */
  setAside(assignment: Assignment): Promise<string | undefined>;

  /** The member's etcd, if an earlier run of the agent left it running. */
  find(assignment: Assignment): Promise<EtcdProcess | undefined>;
  /**
   * Starts etcd on this host's present address, such that it outlives the agent. It runs the version that it last
   * ran, unless the assignment names another.
   */
  start(assignment: JoinedAssignment): Promise<EtcdProcess>;
  /** How {@link start} would run it. Undefined if the host has no etcd for it. */
  installation(assignment: JoinedAssignment): Promise<Installation | undefined>;
  /** Why the member's etcd last exited, in its own words where it left any. */
  diagnose(assignment: Assignment, exit: Exit): Promise<Reason>;
}
