import * as z from 'zod';
import { PortRange } from './address.ts';
import { AutopilotView } from './autopilot.ts';
import { TrackedCertificate } from './certificates.ts';
import { Reason } from './errors.ts';
import { Health, Stage } from './events.ts';
import { ImportPhase } from './import.ts';
import { Count, Timestamp } from './names.ts';
import { RotationPhase } from './pki.ts';
import { Settings } from './settings.ts';
import { ChangesState, ProvenSnapshot, RestoreTool, Schedule, Snapshot } from './snapshots.ts';

export const MemberHealth = z.enum(['up', 'down', 'unknown']);
export type MemberHealth = z.infer<typeof MemberHealth>;

/** A stage that a member reached, with its place in the log. */
export const Milestone = z.object({ stage: Stage, at: z.string(), seq: Count, reason: Reason.optional() });
export type Milestone = z.infer<typeof Milestone>;

export const MemberView = z.object({
  host: z.string(),
  /** The id as `etcdctl` shows it. Null until the member is in etcd's member list. */
  id: z.string().nullable(),
  /** The stage is `pending` until the host has accepted its assignment. */
  stage: z.union([Stage, z.literal('pending')]),
  health: MemberHealth,
  /** The member's confirmed role in etcd's member list. */
  role: z.enum(['none', 'learner', 'voter']),
  witness: z.boolean(),
  leaving: z.boolean(),
  drained: z.boolean(),
  /** The zone of its host, if that has one. */
  zone: z.string().optional(),
  clientUrl: z.string().nullable(),
  peerUrl: z.string().nullable(),
  version: z.string().nullable(),
  /** When the member's certificates expire. Null until it has some, and with TLS off. */
  certificateExpiresAt: z.string().nullable(),
  /** The serial numbers of the certificates that were last signed for it, if the log has them. */
  certificateSerials: z.array(z.string()).optional(),
  /** Why the member is not up. */
  reason: Reason.optional(),
  /** The member's latest stages, oldest first. */
  history: z.array(Milestone),
});
export type MemberView = z.infer<typeof MemberView>;

export const OperationSummary = z.object({
  id: z.string(),
  kind: z.string(),
  /** Only the last three states are final, in every version. A `blocked` operation goes on once the cause is gone. */
  state: z.enum(['running', 'blocked', 'done', 'superseded', 'failed']),
  by: z.string(),
  startedAt: z.string(),
  waitingFor: z.array(Reason),
  /** What superseded the operation, why it failed, or what made Quorate start it. */
  reason: Reason.optional(),
});
export type OperationSummary = z.infer<typeof OperationSummary>;

export const OperationView = OperationSummary.extend({
  /** The clusters that the operation acts on. Only a command on a host can act on several. */
  clusters: z.array(z.string()),
  /** The members that the operation waits for. */
  members: z.array(
    MemberView.extend({
      cluster: z.string(),
      /** In a rollout that is open or done: whether the member has had its rollout step. */
      hadTurn: z.boolean().optional(),
    }),
  ),
  /** What the caller should know afterwards, such as where data was set aside. */
  notes: z.array(Reason),
  /** The snapshot that the operation has taken. */
  snapshot: Snapshot.optional(),
});
export type OperationView = z.infer<typeof OperationView>;

export const CaView = z.object({
  /** Names the CAs that applications are to trust. A certificate with another `trust` is due for renewal. */
  trust: z.string(),
  /** The id of the server's secret that the CAs depend on. During a rotation, it is that of the new ones. */
  secret: z.string(),
  /** Whether an operator has supplied the client CA. */
  supplied: z.boolean(),
  /** When the first of the CAs expires. Null if they never do. */
  expiresAt: z.string().nullable(),
  /** The phase of the rotation that is under way, if any. */
  rotation: RotationPhase.nullable(),
  /** How many certificates are on the revocation list. */
  revoked: Count,
});
export type CaView = z.infer<typeof CaView>;

/** Something that a name still holds, although its access or its membership has ended. */
export const Exposure = Reason.extend({ name: z.string().optional() });
export type Exposure = z.infer<typeof Exposure>;

export const ClusterView = z.object({
  name: z.string(),
  incarnation: z.string(),
  clusterId: z.string().nullable(),
  /** The last entry of the log that concerns this cluster. */
  seq: Count,
  health: Health,
  /** The cluster's health in one sentence. */
  summary: z.string(),
  /** Whether writes work. Null when health is `unknown`. */
  available: z.boolean().nullable(),
  /** How many more voters may fail. Null when health is `unknown`. */
  failureTolerance: Count.nullable(),
  /** How many whole zones may fail. Null when health is `unknown`, and if no member's host has a zone. */
  zoneTolerance: Count.nullable().optional(),
  /** etcd's membership is the wanted one, and no operation is open. */
  settled: z.boolean(),
  paused: z.boolean(),
  leader: z.string().nullable(),
  /** The client URLs of the voters, except witnesses. */
  endpoints: z.array(z.string()),
  /** Those of `endpoints` that should get new connections: their members are not down, and not about to be stopped. */
  serving: z.array(z.string()).optional(),
  /** Those of `endpoints` that still answer, and will tell their gRPC clients to go elsewhere before they stop. */
  stopping: z.array(z.string()).optional(),
  /** Present for a moment before and during a planned move of leadership, in which etcd would drop a write. */
  movingLeader: z.boolean().optional(),
  /** `on` or `off`. */
  tls: z.string(),
  san: z.array(z.string()),
  /** How long the members' certificates last. Null with TLS off. */
  certTtlMs: Count.nullable(),
  /** The certificates that were issued to applications and people. */
  certificates: z.array(TrackedCertificate),
  /** Absent with TLS off, and if the cluster was imported without the key of its CA. */
  ca: CaView.optional(),
  /** What `doctor` reports of former callers and members. It does not affect the cluster's health. */
  exposures: z.array(Exposure).optional(),
  /** The login to etcd's own auth that Quorate has been given, if any, and the id of the secret that encrypts it. */
  login: z.object({ user: z.string(), secret: z.string().optional() }).optional(),
  /** Present if the cluster was imported. `taken` lists the hosts whose agents have taken their members over. */
  imported: z.object({ phase: ImportPhase, taken: z.array(z.string()) }).optional(),
  /** This and the next two are the wanted values. During a rollout, they are its target. */
  settings: Settings,
  /** The version that was asked for, if any. Each member's view has the version that it runs. */
  etcdVersion: z.string().nullable(),
  metricsPort: Count.nullable(),
  /** `count` is null until a server has published the cluster's snapshot status. */
  snapshots: z.object({
    schedule: Schedule,
    count: Count.nullable(),
    latest: Snapshot.nullable(),
    /** When `latest` was taken, by the current clock. Its `takenAt` differs if the clock was wrong then. */
    latestAt: Timestamp.nullable().default(null),
    /** Absent if no snapshot of the cluster as it runs now has been proven to restore. */
    proven: ProvenSnapshot.optional(),
    /** Whether the changes between snapshots are being saved. Absent until a server has said. */
    changes: ChangesState.optional(),
  }),
  /** Absent in an app's view, and in a view of the past. */
  autopilot: AutopilotView.optional(),
  /** The wanted membership, which `members` converges to. */
  hosts: z.array(z.string()),
  witnesses: z.array(z.string()),
  members: z.array(MemberView),
  /** The oldest of `operations`. */
  operation: OperationSummary.nullable(),
  /** All open operations. */
  operations: z.array(OperationSummary),
  warnings: z.array(Reason),
});
export type ClusterView = z.infer<typeof ClusterView>;

export const HostView = z.object({
  name: z.string(),
  online: z.boolean(),
  address: z.string(),
  ports: PortRange,
  drained: z.boolean(),
  zone: z.string().nullable().optional(),
  spare: z.boolean().optional(),
  /** The clusters that it is a spare for, as names and patterns. */
  spareFor: z.array(z.string()).optional(),
  /**
   * The agent's release of Quorate. Null while the host is offline, and for an agent of 0.1.0, which does not report
   * it. A server of 0.1.0 leaves out this and the other optional fields.
   */
  agentVersion: z.string().nullable().optional(),
  /** What the agent can do that one of 0.1.0 cannot. Empty while the host is offline. */
  capabilities: z.array(z.string()).optional(),
  /** The agent's version of Node. Null whenever `agentVersion` is null. */
  nodeVersion: z.string().nullable().optional(),
  etcdVersions: z.array(z.string()),
  /** The programs that can restore a snapshot. Null if `agentVersion` is null, and until the agent has checked. */
  restoreTools: z.array(RestoreTool).nullable().optional(),
  clusters: z.array(z.string()),
  warnings: z.array(Reason),
});
export type HostView = z.infer<typeof HostView>;
