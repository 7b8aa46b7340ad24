import * as z from 'zod';
import { Address, Placement, PortRange } from './address.ts';
import { AutomaticAct, Policy } from './autopilot.ts';
import { SignedSet, TrackedCertificate } from './certificates.ts';
import { Reason } from './errors.ts';
import { ClusterPatterns } from './grant-limits.ts';
import { Imported } from './import.ts';
import { EncryptedLogin } from './login.ts';
import { Count, EtcdId, Id, StoredName, Timestamp } from './names.ts';
import { Authorities, Pki, RevokedCertificate, RotationOptions, RotationPhase, Serial } from './pki.ts';
import { EndedIncarnation } from './predecessors.ts';
import { Launch, Rollout, Tuning } from './rollout.ts';
import { Settings } from './settings.ts';
import { Schedule, Seed, Snapshot, SnapshotOrder } from './snapshots.ts';
import { Goal, Step } from './steps.ts';

/** The version of every message in the event log. */
export const LOG_VERSION = 1;

export const STAGES = [
  'accepted',
  'blocked',
  'started',
  'learner',
  'voter',
  'stopped',
  'failed',
  'removed',
  'released',
] as const;
export const Stage = z.enum(STAGES);
export type Stage = z.infer<typeof Stage>;

export const isRunningStage = (stage: Stage): boolean =>
  stage === 'started' || stage === 'learner' || stage === 'voter';

export const Health = z.enum(['forming', 'healthy', 'degraded', 'unavailable', 'unknown']);
export type Health = z.infer<typeof Health>;

const envelope = { v: z.literal(LOG_VERSION), id: Id, at: Timestamp };

/** A member reached a stage. The member's agent logs these events, except `removed`, which the controller logs. */
export const MemberEvent = z.object({
  ...envelope,
  type: z.enum(STAGES.map((stage) => `member.${stage}` as const)),
  cluster: StoredName,
  /** The cluster's incarnation. */
  incarnation: Id,
  host: StoredName,
  /** The member's incarnation. */
  member: Id,
  agent: Id.optional(),
  operation: Id.optional(),
  memberId: EtcdId.optional(),
  /** With `started`: the version of etcd. */
  version: z.string().max(32).optional(),
  /** With `blocked` and `failed`. */
  reason: Reason.optional(),
  /** With `stopped` and `released`: the agent has finished with the member for good. */
  retired: z.boolean().optional(),
  /** With `retired`: where the member's data was moved, if it had any. */
  setAside: z.string().optional(),
  /** With `retired`: the member still had a quorum after its cluster had been restored or destroyed. */
  servedLate: z.boolean().optional(),
});
export type MemberEvent = z.infer<typeof MemberEvent>;

export const eventStage = (event: MemberEvent): Stage => event.type.slice('member.'.length) as Stage;

const event = <T extends string, S extends z.ZodRawShape>(type: T, shape: S) =>
  z.object({ type: z.literal(type), ...shape });
const member = { member: Id, host: StoredName };

export const ClusterSpec = z.object({
  /** Absent with `--tls off`. */
  pki: Pki.optional(),
  ...Tuning.shape,
  /** Absent if the cluster uses the default schedule. */
  snapshots: Schedule.optional(),
  /** Absent if the cluster uses the default policy. */
  policy: Policy.optional(),
  /** Absent unless an operator has given one. */
  login: EncryptedLogin.optional(),
  /** Absent if Quorate has formed the cluster. */
  imported: Imported.optional(),
});
export type ClusterSpec = z.infer<typeof ClusterSpec>;

/** The members that a cluster began with, in the order in which they start. The cluster id is derived from them. */
export const Bootstrap = z.object({
  clusterId: EtcdId,
  founders: z.array(z.object({ host: StoredName, peerUrl: z.string() })),
  /** If this is set, a founder must start only on this restored snapshot, never on an empty folder. */
  seed: Seed.optional(),
});
export type Bootstrap = z.infer<typeof Bootstrap>;

/** A member that is in etcd's member list. Agents store these too, so that a cluster can be adopted from them. */
export const ListedMember = z.object({
  ...member,
  id: EtcdId,
  witness: z.boolean(),
  placement: Placement,
  registeredUrl: z.string(),
  founder: z.boolean(),
  learner: z.boolean(),
  hasStarted: z.boolean(),
});
export type ListedMember = z.infer<typeof ListedMember>;

export const ClusterEvent = z.discriminatedUnion('type', [
  event('cluster.requested', { spec: ClusterSpec, seed: Seed.optional() }),
  event('cluster.bootstrapped', {
    clusterId: EtcdId,
    founders: z.array(z.object({ ...member, memberId: EtcdId, peerUrl: z.string() })),
  }),
  event('cluster.adopted', {
    incarnation: Id,
    generation: Count,
    spec: ClusterSpec,
    bootstrap: Bootstrap.optional(),
    members: z.array(
      ListedMember.extend({
        halted: z.boolean(),
        /** How the member is started. Null means as `spec` says, and absent means as the log already has it. */
        launch: Launch.nullable().optional(),
        /** With `launch`: what the member reverts to if that launch fails. */
        fallback: Tuning.optional(),
      }),
    ),
    /** Members that some host holds but that are not part of the cluster. They are retired. */
    strays: z.array(z.object({ ...member, incarnation: Id, placement: Placement, id: EtcdId.optional() })),
    /** The earlier incarnations that the hosts know to have ended. */
    ended: z.array(EndedIncarnation).optional(),
  }),
  event('cluster.paused', {}),
  event('cluster.resumed', {}),
  event('cluster.destroyed', {}),
  event('cluster.released', {}),
  event('cluster.exported', {}),
  /** The successor replaces the cluster, and all earlier members are retired. */
  event('cluster.restored', { incarnation: Id }),
  event('cluster.health-changed', { health: Health, summary: z.string() }),

  event('membership.wanted', { ...member, witness: z.boolean(), evictions: Count.optional() }),
  /** With `ifUnreachable`, the member is kept after all if it answers before etcd has removed it. */
  event('membership.unwanted', { ...member, ifUnreachable: z.literal(true).optional() }),
  event('membership.kept', member),
  event('membership.marked', { ...member, witness: z.boolean() }),
  event('membership.placed', { ...member, placement: Placement }),
  event('membership.admitted', { ...member, memberId: EtcdId }),
  event('membership.promoted', member),
  event('membership.moved', { ...member, address: Address }),
  event('membership.readdressed', { ...member, peerUrl: z.string() }),
  /** The member's etcd has begun to listen with TLS. */
  event('membership.secured', member),
  event('membership.drained', { ...member, allowDowntime: z.boolean() }),
  /** A drained member's etcd has stopped. */
  event('membership.halted', member),
  event('membership.undrained', member),
  event('membership.departed', member),
  /** The decision has changed the client URLs of the voters that are no witnesses. `endpoints` is the whole new list. */
  event('endpoints.changed', {
    endpoints: z.array(z.string()),
    added: z.array(z.string()),
    removed: z.array(z.string()),
  }),

  event('certificate.installed', { ...member, expiresAt: Timestamp }),
  event('certificate.issued', TrackedCertificate.shape),
  event('certificate.confirmed', { serial: Serial }),
  event('certificate.forgotten', { name: z.string(), key: Id }),
  event('certificate.signed', { ...member, ...SignedSet.shape }),
  event('certificate.revoked', {
    certificates: z.array(RevokedCertificate),
    /** Why Quorate revoked them by itself, if it did. */
    cause: z.enum(['member-left', 'access-revoked', 'key-replaced']).optional(),
    /** The members are to be restarted, which ends the connections that were made with these certificates. */
    disconnect: z.boolean(),
  }),
  /** A rotation whose old CAs have expired begins in the phase `drop`. */
  event('ca.rotation-started', {
    rotation: Id,
    next: Authorities,
    /** The command has named the CAs in `next.clientTrust`, which otherwise are carried over. */
    trustGiven: z.literal(true).optional(),
    phase: RotationPhase,
    ...RotationOptions.shape,
  }),
  event('ca.rotation-amended', RotationOptions.shape),
  event('ca.rotation-advanced', { phase: RotationPhase }),
  event('ca.rotation-ended', { outcome: z.enum(['done', 'cancelled']) }),
  event('tls.names-changed', { sans: z.array(Address) }),
  event('tls.switch-started', { switch: Id, pki: Pki, allowDowntime: z.boolean() }),
  event('tls.switch-amended', { allowDowntime: z.boolean() }),
  /** Every member can dial with TLS, so each may now listen with it. */
  event('tls.switch-advanced', {}),
  event('tls.switch-ended', { outcome: z.enum(['done', 'cancelled']) }),

  /** What the agents have found of a running cluster. Members that it does not name are no longer observed. */
  event('import.surveyed', {
    clusterId: EtcdId,
    members: z.array(ListedMember),
    settings: Settings,
    imported: Imported,
  }),
  /** Quorate is to issue from the cluster's own CA. A member reads these CAs when it is next started. */
  event('import.ca-supplied', { pki: Pki }),
  event('import.started', { task: Id, allowDowntime: z.boolean() }),
  event('import.member-taken', member),
  event('import.member-returned', member),
  /** The members that have been taken are to be handed back, under this new task. */
  event('import.cancelled', { task: Id }),
  /** After `stopped`, the cluster is observed. */
  event('import.ended', { outcome: z.enum(['done', 'stopped']) }),
  /** Every member trusts the peer CA, so each may now present a certificate from it. */
  event('import.peers-certified', {}),
  event('login.set', { login: EncryptedLogin }),
  event('login.removed', {}),

  event('policy.set', { policy: Policy }),
  event('autopilot.acted', AutomaticAct.shape),

  event('snapshot.scheduled', { schedule: Schedule }),
  event('snapshot.ordered', { order: SnapshotOrder }),
  event('snapshot.saved', { snapshot: Snapshot }),
  event('snapshot.called-off', { snapshot: Id }),
  /** The caller that the decision names has begun to read a stored snapshot. */
  event('snapshot.downloaded', { snapshot: Id }),
  /** A person has asked for its deletion. Retention appends nothing. */
  event('snapshot.deleted', { snapshot: Id }),
  /** The caller that the decision names has asked for the deletion of the folder that a member left on its host. */
  event('set-aside.deletion-ordered', { ...member, bytes: Count }),

  event('restore.requested', {
    incarnation: Id,
    spec: ClusterSpec,
    clusterId: EtcdId,
    founders: z.array(
      z.object({
        ...member,
        memberId: EtcdId,
        witness: z.boolean(),
        placement: Placement,
        /** The version of the host's old member, so that a restore does not upgrade it. */
        version: z.string().optional(),
      }),
    ),
    /** In a recovery: the member whose data the new cluster starts from. */
    survivor: Id.optional(),
    /** The revision may go back, since some host's tools cannot raise it. */
    rewinds: z.boolean(),
  }),
  event('restore.seeded', { seed: Seed }),
  event('restore.called-off', {}),

  event('rollout.started', { rollout: Rollout }),
  /** A repeat of the open rollout's command has asked for more, and these are the new options. */
  event('rollout.amended', { allowDowntime: z.boolean(), compact: z.boolean().optional() }),
  event('rollout.advanced', member),
  /** If there is a `reason`, the member has failed, and the rollout goes no further. */
  event('rollout.reverted', { ...member, launch: Launch, reason: Reason.optional() }),
  event('rollout.ended', { outcome: z.enum(['done', 'stopped']) }),

  event('step.opened', { step: Step }),
  event('step.closed', { step: Id, outcome: z.enum(['done', 'withdrawn']) }),

  event('operation.opened', {
    operation: Id,
    kind: z.string(),
    goals: z.array(Goal),
    cause: Reason.optional(),
  }),
  event('operation.done', { operation: Id }),
  event('operation.superseded', { operation: Id, reason: Reason }),
  event('operation.failed', { operation: Id, reason: Reason }),
]);
export type ClusterEvent = z.infer<typeof ClusterEvent>;

/** A command's idempotency key, and a digest that tells a repeat of the command from a reuse of the key. */
export const CommandKey = z.object({ id: z.string(), digest: z.string() });
export type CommandKey = z.infer<typeof CommandKey>;

/** Everything that the controller decided about one cluster at one moment. */
export const Decision = z.object({
  ...envelope,
  type: z.literal('cluster.decision'),
  cluster: StoredName,
  incarnation: Id,
  /** Counts the decisions under this cluster's name from 1, so that a copy of an old decision is ignored. */
  number: Count,
  /** Who asked, or `quorate` for what the controller did by itself. */
  by: z.string(),
  operation: Id.optional(),
  command: CommandKey.optional(),
  events: z.array(ClusterEvent).min(1),
});
export type Decision = z.infer<typeof Decision>;

/** What a host offers. It is logged when it changes. */
export const HostFacts = z.object({
  /** An id that is made once per agent folder. A new id under an old host name means another machine. */
  agent: Id,
  address: Address,
  ports: PortRange,
  /** The hosts of one zone may fail together. */
  zone: StoredName.optional(),
  /** The clusters in which the host may replace a member with nobody being asked, as names and patterns. */
  spareFor: ClusterPatterns.optional(),
});
export type HostFacts = z.infer<typeof HostFacts>;

const hostEnvelope = {
  ...envelope,
  host: StoredName,
  number: Count,
  by: z.string(),
  operation: Id.optional(),
};

export const HostEvent = z.discriminatedUnion('type', [
  event('host.registered', { ...hostEnvelope, ...HostFacts.shape }),
  event('host.drained', hostEnvelope),
  event('host.undrained', hostEnvelope),
  event('host.forgotten', hostEnvelope),
]);
export type HostEvent = z.infer<typeof HostEvent>;

/** The name under which the controller's own decisions are recorded. */
export const CONTROLLER_NAME = 'quorate';
