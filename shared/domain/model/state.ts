import { type Placement, peerUrlOf } from '../../contracts/address.ts';
import type { DecisionRef } from '../../contracts/assignment.ts';
import type { TrackedCertificate } from '../../contracts/certificates.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { Bootstrap, ClusterSpec, CommandKey, Health, HostFacts, Stage } from '../../contracts/events.ts';
import type { EndedIncarnation } from '../../contracts/predecessors.ts';
import type { Launch, Rollout, Tuning } from '../../contracts/rollout.ts';
import { isVersion } from '../../contracts/settings.ts';
import type { Seed, Snapshot, SnapshotOrder } from '../../contracts/snapshots.ts';
import type { Goal, Step } from '../../contracts/steps.ts';
import type { Milestone } from '../../contracts/views.ts';
import { sameValue } from '../../etcd/flags.ts';

/** One life of an etcd member on a host. A member that is rebuilt is another member. */
export interface Member {
  incarnation: string;
  clusterIncarnation: string;
  host: string;
  witness: boolean;
  /** The operation that last asked something of it. */
  operation: string | undefined;
  /** The generation at which it stopped being wanted. The planner closes the gap between this and `role`. */
  unwantedSince?: number;
  /** Its confirmed place in etcd's member list. */
  role: 'none' | 'learner' | 'voter';
  id?: string;
  placement?: Placement;
  /** Settles which of two members that were given the same ports at once keeps them. */
  placedAtSeq?: number;
  /** The peer URL in etcd's list, which lags behind `placement` while a host changes its address. */
  registeredUrl?: string;
  /** The peer URLs that it has had, any of which a late update may yet put into that list. */
  formerUrls: string[];
  founder: boolean;
  /** An add has been sent for it, or may have been. */
  addSent: boolean;
  /** A promotion has been sent for it, or may have been, so it can be a voter before the log knows. */
  promoteSent: boolean;
  /** A removal has been sent for it, or may have been, and so can no longer be called off. */
  removeSent: boolean;
  /** `haltedSince` is the generation that told its agent to stop it. */
  drain?: { halted: boolean; allowDowntime: boolean; haltedSince?: number };
  /** How often this host's learner has had to give way to another. */
  evictions: number;
  /** When the certificates that its agent last reported expire. */
  certificateExpiresAt?: string;
  /** How it is started, once a rollout has reached it. Until then the cluster's spec says. */
  launch?: Launch;
  /** What it goes back to if it fails on `launch`. It has one only until it has served on that. */
  fallback?: Tuning;
  /** The generation that withdrew a step to interrupt it. Until its agent holds that, it may yet stop. */
  interruptionWithdrawnAt?: number;

  stage: Stage | 'pending';
  /** The agent that announced that stage. */
  announcer?: string;
  reason?: Reason;
  version?: string;
  hasStarted: boolean;
  hasVoted: boolean;
  history: (Milestone & { id: string })[];
}

/** A member that has left. It is kept so that its host stands down, however late it returns. */
export interface Departed extends Member {
  /** The decision that ended it. */
  decision: DecisionRef;
  /** Its `removed` event has yet to be appended. */
  unannounced: boolean;
  /** Its host was not known to be gone when its removal began, so its agent's confirmation is worth waiting for. */
  wasUp: boolean;
  /** Its agent has confirmed that it stood down. */
  retired: boolean;
  setAside?: string;
  /** It still had a quorum after its cluster had ended. */
  servedLate?: boolean;
  /** It was let go of, and runs on by itself. */
  released?: boolean;
}

export interface Operation {
  id: string;
  kind: string;
  by: string;
  startedAt: string;
  /** The decision that opened it. */
  seq: number;
  generation: number;
  command: CommandKey | undefined;
  goals: Goal[];
  outcome?: 'done' | 'superseded' | 'failed';
  /** The decision that gave it its outcome. */
  finishedAtSeq?: number;
  /** What superseded it, why it failed, or what made Quorate start it. */
  reason?: Reason;
  snapshot?: Snapshot;
}

/** What is remembered of an operation for longest: enough to answer a repeat of its command, and to find it in the log. */
export type IdempotencyRecord = Pick<
  Operation,
  'id' | 'kind' | 'seq' | 'command' | 'outcome' | 'finishedAtSeq'
>;

/** The cluster that a restore or a recovery prepares. The old one is not touched until it is ready. */
export interface Successor {
  incarnation: string;
  spec: ClusterSpec;
  /** It lacks its seed until a recovery has salvaged one. */
  bootstrap: Bootstrap;
  members: Member[];
  /** Of a recovery: the member that is stopped, so that its data can be salvaged. */
  survivor: string | undefined;
  rewinds: boolean;
  /** The generation that asked for it. */
  generation: number;
}

export interface RolloutState extends Rollout {
  /** The members that have had their turn. */
  done: string[];
  /** The member whose turn began last. */
  begun?: string;
  /** The member that failed, and is on its way back to what it had. */
  failure?: { member: string; reason: Reason; generation: number } | undefined;
}

export interface Cluster {
  name: string;
  incarnation: string;
  spec: ClusterSpec;
  /** The last entry that changed it. */
  seq: number;
  /** How many decisions there have been under this name, over all its incarnations. */
  decisions: number;
  /** The latest decisions that agents are told of, oldest first. */
  recentDecisions: DecisionRef[];
  /** The generation at which etcd's member list was last seen to change. An older roster may lack that change. */
  membershipGeneration: number;
  /** How far generations run ahead of the count of decisions, and the decision that made them leap. */
  adoption?: { id: string; leap: number };
  bootstrap?: Bootstrap;
  /** What its founders start from. */
  seed?: Seed;
  successor?: Successor;
  rollout?: RolloutState;
  orders: (SnapshotOrder & { operation: string | undefined })[];
  members: Member[];
  departed: Departed[];
  /** Oldest first. */
  ended?: EndedIncarnation[];
  certificates: TrackedCertificate[];
  step?: Step;
  open: Operation[];
  /** The latest, and those that a rule may still look at. The rest have become `remnants`. */
  finished: Operation[];
  idempotencyRecords: IdempotencyRecord[];
  paused: boolean;
  /** Quorate has finished with it: it was destroyed, or released. */
  destroyed: boolean;
  released: boolean;
  /** The last verdict that was logged. */
  health: Health;
  /** The log holds a message for it that this program cannot read. */
  newer?: { version: number; seq: number };
}

export interface Host extends HostFacts {
  name: string;
  drained: boolean;
  /** A forgotten host is kept only for the count of its events. */
  forgotten: boolean;
  events: number;
  /** Its first entry. */
  registeredAtSeq: number;
  /** The machines that had its name before, each until the entry that registered the next. */
  formerAgents: { agent: string; untilSeq: number }[];
  lastCommand?: { operation: string; kind: string; by: string; at: string; seq: number };
}

export const isWanted = (member: Member): boolean => member.unwantedSince === undefined;

/** Whether Quorate ever gave a member this peer URL. */
export const hasHadUrl = ({ placement, formerUrls }: Member, url: string): boolean =>
  formerUrls.includes(url) || (placement !== undefined && url === peerUrlOf(placement));

export const wantedMemberOn = (cluster: Cluster, host: string): Member | undefined =>
  cluster.members.find((member) => member.host === host && isWanted(member));

export const wantedHosts = (cluster: Cluster): string[] =>
  cluster.members.filter(isWanted).map(({ host }) => host);

export const generationOf = (cluster: Cluster): number => cluster.recentDecisions.at(-1)?.generation ?? 0;

export const allOperations = (cluster: Cluster): Operation[] => [...cluster.finished, ...cluster.open];

/** How events and steps name a member. */
export const memberRef = ({ incarnation, host }: Member) => ({ member: incarnation, host });

export const majorityOf = (voters: number): number => Math.floor(voters / 2) + 1;

/** Its members, and those that a restore prepares. */
export const allMembers = ({ members, successor }: Cluster): Member[] =>
  successor ? [...members, ...successor.members] : members;

/** The hosts that carry a member of it, or have yet to stand one down. */
export const hostsOf = (cluster: Cluster): string[] =>
  [...allMembers(cluster), ...cluster.departed.filter(({ retired }) => !retired)].map(({ host }) => host);

/** The released members whose agents have yet to confirm that they have let go. */
export const beingReleased = ({ departed }: Cluster): Departed[] =>
  departed.filter(({ released, retired }) => released && !retired);

export const tuningOf = ({ settings, etcdVersion, metricsPort }: Tuning): Tuning => ({
  settings,
  etcdVersion,
  metricsPort,
});

/** Versions aside. */
export const sameSettings = (a: Tuning, b: Tuning): boolean =>
  a.metricsPort === b.metricsPort &&
  Object.keys({ ...a.settings, ...b.settings }).every((flag) =>
    sameValue(flag, a.settings[flag], b.settings[flag]),
  );

/** Whether a member last answered on this version, and has not been told to start on another. */
export const staysOnVersion = ({ version, launch }: Member, wanted: string | undefined): boolean =>
  wanted !== undefined && version === wanted && isVersion(wanted, launch?.etcdVersion ?? wanted);

/** The version that names what a member runs: the cluster's own, unless the member has joined on another. */
export const versionKeptBy = ({ version }: Member, named: string | undefined): string | undefined =>
  version && named && !isVersion(version, named) ? version : named;

/** The member that must leave a host before this one can take its place there. */
export const predecessorOf = <M extends Member>(member: Member, members: M[]): M | undefined =>
  members.find(
    (other) => other.host === member.host && other.incarnation !== member.incarnation && !isWanted(other),
  );
