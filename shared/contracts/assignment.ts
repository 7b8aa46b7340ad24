import * as z from 'zod';
import { Placement } from './address.ts';
import { Bootstrap, ClusterSpec, ListedMember } from './events.ts';
import { findHostSetup } from './import.ts';
import { Count, EtcdId, Id, StoredName } from './names.ts';
import { Predecessor } from './predecessors.ts';
import { Tuning } from './rollout.ts';
import type { Settings } from './settings.ts';
import { Step } from './steps.ts';

/** The generation orders a decision. The id identifies it, since a log that lost its tail reuses generations. */
export const DecisionRef = z.object({ id: Id, generation: Count });
export type DecisionRef = z.infer<typeof DecisionRef>;

export const Peer = ListedMember.extend({
  leaving: z.boolean(),
  /** Set if the peer is drained. It may then stop at any moment, so it does not count towards a quorum. */
  drain: z.object({ allowDowntime: z.boolean() }).optional(),
});
export type Peer = z.infer<typeof Peer>;

/** A member's identity in etcd. */
export const Identity = z.object({
  clusterId: EtcdId,
  memberId: EtcdId,
  /** Whether the member bootstraps the cluster. All others join as learners. */
  founder: z.boolean(),
  /** True until the member's promotion is confirmed. */
  learner: z.boolean(),
  /** The members that etcd is given at its first start, in the order in which founders start. */
  initialCluster: z.array(z.object({ host: StoredName, peerUrl: z.string() })),
  /** The log shows that the member has run, so it must not start on an empty folder. */
  hasStarted: z.boolean(),
});
export type Identity = z.infer<typeof Identity>;

/** What an assignment carries only so that `adopt` can recover it from the hosts. Agents store it but never read it. */
export const AdoptionNotes = z.object({
  paused: z.boolean(),
  /** The cluster's own settings and version, if a rollout has put others in the assignment's `spec`. */
  tuning: Tuning.optional(),
  /** The settings and version that the member reverts to if its launch fails. */
  fallback: Tuning.optional(),
  /** The member that a recovery has stopped. Its entry in `peers` would otherwise be taken for a drain. */
  survivor: Id.optional(),
});

export type AdoptionNotes = z.infer<typeof AdoptionNotes>;

/** Everything that an agent needs to keep one member as the controller wants it, even while the bus is down. */
export const Assignment = z.object({
  v: z.literal(1),
  cluster: StoredName,
  /** The cluster's incarnation, which is also its bootstrap token. */
  incarnation: Id,
  host: StoredName,
  /** The member's incarnation. */
  member: Id,
  decision: DecisionRef,
  operation: Id.optional(),
  /**
   * - `prepare`: check the host, and restore the seed if there is one.
   * - `stop`: stop etcd and keep the data for later.
   * - `retire`: stop etcd and set the data aside.
   * - `release`: leave everything as it is, and stop managing the member.
   */
  intent: z.enum(['prepare', 'run', 'stop', 'retire', 'release']),
  /** The member's removal is planned, so an exit of etcd is no failure. */
  leaving: z.boolean(),
  witness: z.boolean(),
  placement: Placement,
  /** The spec for this member's next start. A change to it does not restart the member: only a step does. */
  spec: ClusterSpec,
  /** The id of the launch that `spec` comes from, once a rollout has reached the member. */
  launch: Id.optional(),
  /** The oldest version that a member of the cluster has run. */
  clusterVersion: z.string().optional(),
  /** Absent until the cluster has been bootstrapped. */
  bootstrap: Bootstrap.optional(),
  /** The decision that last adopted the cluster. When it changes, the agent must log the member's stage again. */
  adoption: Id.optional(),
  /** Absent until the member is in etcd's member list. */
  identity: Identity.optional(),
  /** With `retire`: the id that the member had, which identifies its data. */
  memberId: EtcdId.optional(),
  /** With `retire`: how long ago the whole cluster ended, if it did. */
  endedAgoMs: z.number().optional(),
  /** The earlier incarnations, whose members must not serve. This changes without a new decision as they stop. */
  predecessors: z.array(Predecessor).optional(),
  /** Every member in etcd's member list, including this one. */
  peers: z.array(Peer),
  /** The ids of the members that have had their rollout step. Leadership goes to one of them, so it moves only once. */
  hadTurn: z.array(EtcdId).optional(),
  /** The open step, if this member's agent is its executor. */
  step: Step.optional(),
  /** Release 0.1.0 leaves this out. */
  forAdoption: AdoptionNotes.optional(),
});
export type Assignment = z.infer<typeof Assignment>;

/** The assignment of a member that is in etcd's member list, and so can run. */
export type JoinedAssignment = Assignment & { identity: Identity };

export const isJoined = (assignment: Assignment): assignment is JoinedAssignment =>
  assignment.identity !== undefined;

/** Returns the settings of a member's etcd, including those that only its host had when the cluster was imported. */
export const memberSettings = ({ spec, host }: Assignment): Settings => ({
  ...findHostSetup(spec, host)?.settings,
  ...spec.settings,
});
