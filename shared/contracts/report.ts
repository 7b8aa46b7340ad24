import { z } from 'zod';
import { Address, Port } from './address.ts';
import { Assignment, DecisionRef } from './assignment.ts';
import { Reason } from './errors.ts';
import { HostFacts, Stage } from './events.ts';
import { Installation } from './handover.ts';
import { Count, EtcdId, Id, StoredName, Timestamp } from './names.ts';
import { RestoreTool } from './snapshots.ts';

/** Times travel as ages, measured on the sender's own clock, so that no two clocks need agree. */
const AgeMs = z.number().nonnegative();

export const MemberListEntry = z.object({
  id: EtcdId,
  /** Empty for a learner that has not yet started. */
  name: z.string(),
  peerUrl: z.string(),
  clientUrl: z.string().optional(),
  learner: z.boolean(),
});
export type MemberListEntry = z.infer<typeof MemberListEntry>;

/** etcd's member list, taken straight after a linearizable read and so no older than that read. */
export const MemberList = z.object({
  /** The assignment that the agent held before the read: the list shows all that was confirmed by then. */
  generation: Count,
  ageMs: AgeMs,
  members: z.array(MemberListEntry),
});
export type MemberList = z.infer<typeof MemberList>;

/** How a member's peer port answers the reporting host. */
export const ProbeResult = z.object({
  id: EtcdId,
  /** Probes that failed in a row. */
  failures: Count,
  /** Since the last answer or, after failures, since the first failed probe began. */
  ageMs: AgeMs,
  /** It has answered, or failed to, for long enough to rule out a member that is just coming or going. */
  steady: z.boolean(),
});
export type ProbeResult = z.infer<typeof ProbeResult>;

export const EtcdStatus = z.object({
  version: z.string(),
  leader: EtcdId.optional(),
  learner: z.boolean(),
  term: Count,
  raftIndex: Count,
  dbBytes: Count,
  /** What a defrag would leave of `dbBytes`. */
  dbBytesInUse: Count.optional(),
  revision: Count.optional(),
  alarms: z.array(z.object({ kind: z.string(), memberId: EtcdId })),
  /** A downgrade is enabled. etcd says so from 3.6 on. */
  downgrading: z.literal(true).optional(),
});
export type EtcdStatus = z.infer<typeof EtcdStatus>;

/** The hashes that a cluster's voters gave of their keys and values at one revision. */
export const Comparison = z.object({
  revision: Count,
  ageMs: AgeMs,
  /** How many voters there were, whether or not they answered. */
  voters: Count,
  /** etcd had raised a CORRUPT alarm before the hashes were taken. */
  alarmed: z.boolean(),
  hashes: z.array(z.object({ id: EtcdId, hash: z.string() })),
});
export type Comparison = z.infer<typeof Comparison>;

/** What an agent sees of one of its members, and of that member's peers. */
export const Observation = z.object({
  cluster: StoredName,
  incarnation: Id,
  member: Id,
  /** The assignment that it has acted on. */
  decision: DecisionRef,
  /** The summary of the predecessors in that assignment. Absent from the reports of the first release. */
  predecessors: z.string().optional(),
  /** The capabilities that the spec in that assignment needs. An agent that lacked one has stored it without those fields. */
  needs: z.array(z.string()).optional(),
  /** All of that assignment. Sent only in answer to a probe. */
  assignment: Assignment.optional(),
  /** Also only in answer to a probe. */
  installation: Installation.optional(),
  /** The last entry of its raft log on disk. Only in answer to a probe, and only while it has no quorum. */
  position: z
    .object({
      term: Count,
      index: Count,
      /** The sizes of its database and of all its data, and the room beside them, by which a recovery is checked. */
      disk: z.object({ dbBytes: Count, dataBytes: Count, freeBytes: Count.optional() }).optional(),
    })
    .optional(),
  /** The launch under which etcd was last started, or was to be. */
  launch: z
    .object({
      id: Id,
      /** That process still runs, and has for long enough to rule out a crash loop. */
      stable: z.boolean(),
      /** etcd has exited by itself, or cannot be started so. A kill from outside is no failure. */
      failure: Reason.optional(),
    })
    .optional(),
  /** Its client and peer port, so that a member that the log has forgotten keeps them. */
  ports: z.array(Port).max(2).optional(),
  stage: Stage,
  reason: Reason.optional(),
  /** The host checks have passed for a member that waits to join, and its seed, if any, is restored. */
  ready: z.boolean(),
  /** Present while an etcd process exists. */
  process: z.object({ pid: Count, address: Address }).optional(),
  /** It has been in touch with a quorum lately, allowing for one election. */
  quorum: z.boolean(),
  /** Since it last was. */
  contactAgeMs: AgeMs.optional(),
  status: EtcdStatus.optional(),
  /** When the certificates that it holds expire. */
  certificateExpiresAt: Timestamp.optional(),
  /** What a learner has on disk so far, or a founder of its seed. */
  receivedBytes: Count.optional(),
  roster: MemberList.optional(),
  /** Its etcd has run at some time, which the log may have yet to hear or may have lost. */
  hasStarted: z.boolean().optional(),
  /** The last that this agent has made. */
  comparison: Comparison.optional(),
  /** It is a learner, and is not to be promoted before its agent has compared the voters' data. */
  comparing: z.boolean().optional(),
  /** Its etcd runs on files that are gone, as was first seen under the assignment of this `generation`. */
  deletedFiles: z.object({ reason: Reason, generation: Count }).optional(),
  sightings: z.array(ProbeResult),
  /** How the step that this agent executes is going. */
  step: z
    .object({ id: Id, state: z.enum(['done', 'waiting', 'blocked']), reason: Reason.optional() })
    .optional(),
  warnings: z.array(Reason),
});
export type Observation = z.infer<typeof Observation>;

/** An assignment, a step or a request that an agent was sent, and has not understood in whole. */
export const NotUnderstood = z.object({
  reason: Reason,
  /** The cluster whose work waits because of it, if any does. */
  blocks: StoredName.optional(),
});
export type NotUnderstood = z.infer<typeof NotUnderstood>;

/** An agent's heartbeat. Reports are never stored. */
export const Report = z.object({
  v: z.literal(1),
  host: StoredName,
  ...HostFacts.shape,
  /** Made anew each time the agent's process starts. */
  boot: Id,
  /** Counts this process's reports, so that a late one cannot undo a newer one. */
  number: Count,
  /** The host's wall clock. It serves to warn of an offset, and for nothing else. */
  wallMs: z.number(),
  /** The release of Quorate that the agent is of. The first release sends neither this nor `capabilities`. */
  agentVersion: z.string().optional(),
  /** The words of `CAPABILITIES` that it knows. Those of a later release mean nothing here, and are only shown. */
  capabilities: z.array(z.string()).optional(),
  nodeVersion: z.string().optional(),
  notUnderstood: z.array(NotUnderstood).optional(),
  etcdVersions: z.array(z.string()),
  /** Whether the host can restore a snapshot, and raise its revision as it does. Absent until the agent has looked. */
  restoreTool: z.enum(['none', 'plain', 'bumping']).optional(),
  /** The tools that `restoreTool` sums up. Absent from the reports of the first release. */
  restoreTools: z.array(RestoreTool).optional(),
  /** Ports of its range that something other than a member holds. */
  busyPorts: z.array(Port),
  /** The members, by incarnation, whose data folders lie on this host, whether or not the agent knows them. */
  holdings: z.array(z.string()).default([]),
  /** The retired members whose data is no longer where it was set aside. */
  cleared: z.array(Id).optional(),
  members: z.array(Observation),
  /** The {@link Pace} that it keeps, if it has been given one. */
  redialSpreadMs: Count.optional(),
  /** Why the agent cannot open its own folder. It then does not know its id, so `agent` is made up and claims nothing. */
  stranded: Reason.optional(),
});
export type Report = z.infer<typeof Report>;

/** Tells an agent over how long a time the fleet spreads its attempts to reach a bus that has been away. */
export const Pace = z.object({ redialSpreadMs: Count.max(10 * 60_000) });
export type Pace = z.infer<typeof Pace>;

/** Asks an agent to look at its member of a cluster now. The answer is a report of only what it then saw. */
export const ProbeRequest = z.object({ cluster: StoredName.optional() });
