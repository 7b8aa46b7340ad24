import { memberPeerUrl, type Placement } from '../../contracts/address.ts';
import type { DecisionRef } from '../../contracts/assignment.ts';
import type { AutomaticAct } from '../../contracts/autopilot.ts';
import type { TrackedCertificate } from '../../contracts/certificates.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { Bootstrap, ClusterSpec, CommandKey, Health, HostFacts, Stage } from '../../contracts/events.ts';
import type { EndedIncarnation } from '../../contracts/predecessors.ts';
import type { Launch, Rollout, Tuning } from '../../contracts/rollout.ts';
import type { Seed, Snapshot, SnapshotOrder } from '../../contracts/snapshots.ts';
import type { Goal, Step } from '../../contracts/steps.ts';
import type { Milestone } from '../../contracts/views.ts';
import { sameValue } from '../../etcd/flags.ts';
import { isVersion } from '../../etcd/version.ts';

/** One etcd member on a host. A member that is rebuilt becomes a new `Member`, with a new incarnation. */
export interface Member {
  incarnation: string;
  clusterIncarnation: string;
  host: string;
  witness: boolean;
  /** The last operation that affected it. */
  operation: string | undefined;
  /** The generation at which it stopped being wanted. The planner closes the gap between this and `role`. */
  unwantedSince?: number;
  /** Its confirmed role in etcd's member list. */
  role: 'none' | 'learner' | 'voter';
  id?: string;
  placement?: Placement;
  /** If two members were given the same ports at once, the one that was placed first keeps them. */
  placedAtSeq?: number;
  /** The peer URL in etcd's member list, which lags behind `placement` while a host changes its address. */
  registeredUrl?: string;
  /** Its earlier peer URLs. A delayed update may still put any of them into etcd's member list. */
  formerUrls: string[];
  founder: boolean;
  /** The call to add it has been sent, or may have been. */
  addSent: boolean;
  /** The call to promote it has been sent, or may have been, so it can be a voter before the log knows. */
  promoteSent: boolean;
  /** The call to remove it has been sent, or may have been, so its removal can no longer be cancelled. */
  removeSent: boolean;
  /** The autopilot has asked for its removal, which holds only for as long as it does not answer. */
  ifUnreachable?: true;
  /** Set while its host is drained. `haltedSince` is the generation that told its agent to stop it. */
  drain?: { halted: boolean; allowDowntime: boolean; haltedSince?: number };
  /** How often this host's learner has been evicted so that another could join. */
  evictions: number;
  /** When the certificates that its agent last reported expire. */
  certificateExpiresAt?: string;
  /** It has been told to listen with TLS from its next start. `placement` changes once it does. */
  switchesToTls?: true;
  /** The settings and version that a rollout has given it. Without one, the cluster's spec applies. */
  launch?: Launch;
  /** What it goes back to if it fails on `launch`. This is cleared once it has served on `launch`. */
  fallback?: Tuning;
  /**
   * The generation that withdrew a step that would interrupt it. Until its agent has that generation, it may still
   * stop.
   */
  interruptionWithdrawnAt?: number;

  stage: Stage | 'pending';
  /** The id of the agent that announced `stage`. */
  announcer?: string;
  reason?: Reason;
  version?: string;
  hasStarted: boolean;
  hasVoted: boolean;
  history: (Milestone & { id: string })[];
}

/** A member that has left. It is kept so that its agent is told to retire it, however late the host returns. */
export interface Departed extends Member {
  /** The decision that ended it. */
  decision: DecisionRef;
  /** Its `removed` event has yet to be appended. */
  unannounced: boolean;
  /** Its host was not known to be down when its removal began, so its agent's confirmation is worth waiting for. */
  wasUp: boolean;
  /** Its agent has confirmed that it has stopped or released the member. */
  retired: boolean;
  setAside?: string;
  /** It still had a quorum after its cluster had ended. */
  servedLate?: boolean;
  /** It was released, and keeps running without Quorate. */
  released?: boolean;
}

export interface Operation {
  id: string;
  kind: string;
  by: string;
  startedAt: string;
  /** The sequence number of the decision that opened it. */
  seq: number;
  generation: number;
  command: CommandKey | undefined;
  goals: Goal[];
  outcome?: 'done' | 'superseded' | 'failed';
  /** The sequence number of the decision that gave it its outcome. */
  finishedAtSeq?: number;
  /** What superseded it, why it failed, or what made Quorate start it. */
  reason?: Reason;
  snapshot?: Snapshot;
}

/** What is kept of an old operation: enough to answer a repeat of its command, and to find it in the log. */
export type IdempotencyRecord = Pick<
  Operation,
  'id' | 'kind' | 'seq' | 'command' | 'outcome' | 'finishedAtSeq'
>;

/** The cluster that a restore or a recovery prepares. The old cluster is not touched until this one is ready. */
export interface Successor {
  incarnation: string;
  spec: ClusterSpec;
  /** In a recovery, this has no seed until the survivor's data has been salvaged. */
  bootstrap: Bootstrap;
  members: Member[];
  /** In a recovery, the member that is stopped so that its data can be salvaged. */
  survivor: string | undefined;
  rewinds: boolean;
  /** The generation that requested it. */
  generation: number;
}

export interface RolloutState extends Rollout {
  /** The incarnations of the members whose rollout step is done. */
  done: string[];
  /** The member whose rollout step began last. */
  begun?: string;
  /** The member that failed, and is being reverted to its fallback. */
  failure?: { member: string; reason: Reason; generation: number } | undefined;
}

/** A certificate that has been signed and not revoked. A renewal does not end the one before it. */
export interface IssuedCertificate {
  serial: string;
  /** The ids of its CA and of its key. */
  ca: string;
  key: string;
  /** The application's name, or the member's host. */
  name: string;
  use: 'peer' | 'server' | 'admin' | 'application' | 'transient';
  issuedAt: string;
  expiresAt: string;
  /** The sequence number of the decision that recorded it. */
  seq: number;
  /** The caller that asked for an application's certificate. */
  by?: string;
  /** The member's incarnation, and the `terms` of its certificates. */
  member?: string;
  terms?: string;
}

/**
 * Certificates that cannot be revoked, since their serial numbers are not known. Only their expiry or a CA rotation
 * ends them. With no `name`, the log may have lost the record of anybody's.
 */
export type UnlistedCertificates = Pick<IssuedCertificate, 'ca' | 'expiresAt' | 'seq'> & {
  name?: string | undefined;
  by?: string | undefined;
  member?: string | undefined;
};

/** A caller has been given a snapshot, or the keys of the CAs, most recently at `seq`. */
export interface Download {
  what: 'snapshot' | 'ca-keys';
  by: string;
  seq: number;
  /** The ids of the CAs. */
  cas: string[];
}

/** An act of the autopilot, with its place in the log. */
export type LoggedAct = AutomaticAct & { at: string; seq: number };

/** What the autopilot has to remember of a cluster. */
export interface AutopilotState {
  /** The latest acts, oldest first. */
  acts: LoggedAct[];
  /** The hosts that spares have replaced, or are about to, and that have had no member since. */
  replaced: { host: string; to: string }[];
  /** The decision that last logged the end of full health. */
  troubledSince?: { at: string; seq: number };
  /** When a drain, a pause or a loss of quorum last ended. Time that a member was down before then does not count. */
  clearedAt?: string;
}

export interface Cluster {
  name: string;
  incarnation: string;
  spec: ClusterSpec;
  /** The sequence number of the last entry that changed it. */
  seq: number;
  /** How many decisions there have been under this name, over all its incarnations. */
  decisions: number;
  /** The latest decisions that changed the agents' assignments, oldest first. */
  recentDecisions: DecisionRef[];
  /**
   * The generation at which etcd's member list was last seen to change. A list from before then may lack that change.
   */
  membershipGeneration: number;
  /** The last adoption's decision, and how far it has put generations ahead of the count of decisions. */
  adoption?: { id: string; leap: number };
  bootstrap?: Bootstrap;
  /** The snapshot that its founders start from. */
  seed?: Seed;
  successor?: Successor;
  rollout?: RolloutState;
  orders: (SnapshotOrder & { operation: string | undefined })[];
  members: Member[];
  departed: Departed[];
  /** The earlier incarnations, oldest first. */
  ended?: EndedIncarnation[];
  certificates: TrackedCertificate[];
  issued: IssuedCertificate[];
  unlisted: UnlistedCertificates[];
  downloads: Download[];
  /** Who has last given each set of CAs for `clientTrust` that may still be in use. */
  trustGiven: { pem: string; by: string; seq: number }[];
  /** The ids of the latest revoked keys. They outlast the revocation list, which a new CA empties. */
  revokedKeys: string[];
  /** When an application last got or confirmed a certificate. */
  renewedAt?: string | undefined;
  step?: Step;
  open: Operation[];
  /** The latest finished operations, and those that a rule may still read. The rest become `idempotencyRecords`. */
  finished: Operation[];
  idempotencyRecords: IdempotencyRecord[];
  paused: boolean;
  /** Quorate no longer manages it: it was destroyed, or released. */
  destroyed: boolean;
  released: boolean;
  /** The last health that was logged. */
  health: Health;
  autopilot: AutopilotState;
  /** Set if the log holds an entry for it that only a later release can read. */
  newer?: { version: number; seq: number };
}

export interface Host extends HostFacts {
  name: string;
  drained: boolean;
  /** A forgotten host is kept only for its count of events. */
  forgotten: boolean;
  /** A person has revoked its access since its agent registered. */
  revoked?: boolean;
  events: number;
  /** The sequence number of its first entry. */
  registeredAtSeq: number;
  /** The agents that had its name before, each until the entry that registered the next. */
  formerAgents: { agent: string; untilSeq: number }[];
  lastCommand?: { operation: string; kind: string; by: string; at: string; seq: number };
}

export const isWanted = (member: Member): boolean => member.unwantedSince === undefined;

/** Whether Quorate ever gave a member this peer URL. */
export const hasHadUrl = ({ placement, formerUrls }: Member, url: string): boolean =>
  formerUrls.includes(url) || (placement !== undefined && url === memberPeerUrl(placement));

export const wantedMemberOn = (cluster: Cluster, host: string): Member | undefined =>
  cluster.members.find((member) => member.host === host && isWanted(member));

export const wantedHosts = (cluster: Cluster): string[] =>
  cluster.members.filter(isWanted).map(({ host }) => host);

/** The hosts whose agents have taken an imported member over. */
export const takenHosts = ({ spec }: Cluster): string[] =>
  Object.entries(spec.imported?.hosts ?? {}).flatMap(([host, { taken }]) => (taken ? host : []));

export const currentGeneration = (cluster: Cluster): number =>
  cluster.recentDecisions.at(-1)?.generation ?? 0;

export const allOperations = (cluster: Cluster): Operation[] => [...cluster.finished, ...cluster.open];

/** How events and steps name a member. */
export const memberRef = ({ incarnation, host }: Member) => ({ member: incarnation, host });

export const quorumSize = (voters: number): number => Math.floor(voters / 2) + 1;

/** The cluster's members, and those of the successor that a restore prepares. */
export const allMembers = ({ members, successor }: Cluster): Member[] =>
  successor ? [...members, ...successor.members] : members;

/** The hosts that have a member of the cluster, including a departed member that has yet to retire. */
export const clusterHosts = (cluster: Cluster): string[] =>
  [...allMembers(cluster), ...cluster.departed.filter(({ retired }) => !retired)].map(({ host }) => host);

/** The released members whose agents have yet to confirm the release. */
export const beingReleased = ({ departed }: Cluster): Departed[] =>
  departed.filter(({ released, retired }) => released && !retired);

export const pickTuning = ({ settings, etcdVersion, metricsPort }: Tuning): Tuning => ({
  settings,
  etcdVersion,
  metricsPort,
});

/** Whether two tunings are the same apart from their etcd versions. */
export const sameSettings = (a: Tuning, b: Tuning): boolean =>
  a.metricsPort === b.metricsPort &&
  Object.keys({ ...a.settings, ...b.settings }).every((flag) =>
    sameValue(flag, a.settings[flag], b.settings[flag]),
  );

export const sameTuning = (a: Tuning, b: Tuning): boolean =>
  sameSettings(a, b) && a.etcdVersion === b.etcdVersion;

/** Whether a member last reported this version, and has not been told to start on another. */
export const staysOnVersion = ({ version, launch }: Member, wanted: string | undefined): boolean =>
  wanted !== undefined && version === wanted && isVersion(wanted, launch?.etcdVersion ?? wanted);

/** Returns the version to put in a member's assignment: the cluster's `named` one, unless the member runs another. */
export const assignedVersion = ({ version }: Member, named: string | undefined): string | undefined =>
  version && named && !isVersion(version, named) ? version : named;

/** Returns the unwanted member that must leave a host before `member` can take its place there. */
export const findPredecessor = <M extends Member>(member: Member, members: M[]): M | undefined =>
  members.find(
    (other) => other.host === member.host && other.incarnation !== member.incarnation && !isWanted(other),
  );

/** Returns the open operations that wait for a single step, oldest first. */
export const stepRequests = ({ open }: Cluster) =>
  open.flatMap(({ id, goals }) =>
    goals.flatMap((goal) => (goal.until === 'executed' ? { operation: id, goal } : [])),
  );

export const descendsFrom = ({ recentDecisions }: Cluster, id: string): boolean =>
  recentDecisions.some((decision) => decision.id === id);
