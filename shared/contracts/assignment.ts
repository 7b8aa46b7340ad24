import { z } from 'zod';
import { Placement } from './address.ts';
import { AdoptionNotes } from './adoption.ts';
import { Bootstrap, ClusterSpec, ListedMember } from './events.ts';
import { Count, EtcdId, Id, StoredName } from './names.ts';
import { Predecessor } from './predecessors.ts';
import { Step } from './steps.ts';

/** Names one decision. The generation orders it; the id tells it from its twin in a log that lost its tail. */
export const DecisionRef = z.object({ id: Id, generation: Count });
export type DecisionRef = z.infer<typeof DecisionRef>;

export const Peer = ListedMember.extend({
  leaving: z.boolean(),
  /** It may stop at any moment, so its answer counts towards no quorum. */
  drain: z.object({ allowDowntime: z.boolean() }).optional(),
});
export type Peer = z.infer<typeof Peer>;

/** Who a member is to etcd. */
export const Identity = z.object({
  clusterId: EtcdId,
  memberId: EtcdId,
  /** One of those that bootstrap the cluster; all others join as learners. */
  founder: z.boolean(),
  /** Its promotion has not been confirmed. */
  learner: z.boolean(),
  /** The members that etcd is told of at its first start, in the order in which founders start. */
  initialCluster: z.array(z.object({ host: StoredName, peerUrl: z.string() })),
  /** The log has seen it run, so it must not start on an empty folder. */
  hasStarted: z.boolean(),
});
export type Identity = z.infer<typeof Identity>;

/** Everything that an agent needs to keep one member as the controller wants it, with or without the bus. */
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
   * `prepare`: check the host, and restore the seed if there is one. `stop`: keep the data for later. `retire`: stop
   * and set the data aside. `release`: leave everything as it is, and look after it no more.
   */
  intent: z.enum(['prepare', 'run', 'stop', 'retire', 'release']),
  /** Its removal is planned, so etcd may exit at any moment without that being a failure. */
  leaving: z.boolean(),
  witness: z.boolean(),
  placement: Placement,
  /** As it holds for this member's next start. A change is no reason to restart: only a step is. */
  spec: ClusterSpec,
  /** The id of the launch that `spec` comes from, once a rollout has reached the member. */
  launch: Id.optional(),
  /** The oldest version that a member of the cluster has run. */
  clusterVersion: z.string().optional(),
  /** Absent until the cluster has been bootstrapped. */
  bootstrap: Bootstrap.optional(),
  /** The decision that last adopted the cluster. A new one means that the log has to be told the stage again. */
  adoption: Id.optional(),
  /** Absent until the member is in etcd's list. */
  identity: Identity.optional(),
  /** With `retire`: the id that the member had, which tells its data from any other. */
  memberId: EtcdId.optional(),
  /** With `retire`: how long ago its whole cluster was ended, if it was. */
  endedAgoMs: z.number().optional(),
  /** The earlier incarnations whose members must not serve. They change with no new decision, as hosts stand down. */
  predecessors: z.array(Predecessor).optional(),
  /** Everyone in etcd's list, this member included. */
  peers: z.array(Peer),
  /** The ids of the members that have had their turn at being stopped. Leadership goes to one of them, so that it moves only once. */
  hadTurn: z.array(EtcdId).optional(),
  /** The open step, if this member's agent is its executor. */
  step: Step.optional(),
  /** Absent from those of the first release. */
  forAdoption: AdoptionNotes.optional(),
});
export type Assignment = z.infer<typeof Assignment>;

/** The assignment of a member that is in etcd's list, and so can run. */
export type JoinedAssignment = Assignment & { identity: Identity };

export const isJoined = (assignment: Assignment): assignment is JoinedAssignment =>
  assignment.identity !== undefined;
