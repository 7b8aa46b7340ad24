import * as z from 'zod';
import { Address, Port } from './address.ts';
import { Assignment, DecisionRef } from './assignment.ts';
import { Reason } from './errors.ts';
import { HostFacts, Stage } from './events.ts';
import { Installation } from './handover.ts';
import { Custody } from './import.ts';
import { Count, EtcdId, Id, StoredName, Timestamp } from './names.ts';
import { TlsRevisions } from './pki.ts';
import { RestoreTool } from './snapshots.ts';

/** Times are sent as ages, measured on the sender's clock, so that no two clocks need to agree. */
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

/** etcd's member list. It is read straight after a linearizable read, and so is no older than that read. */
export const MemberList = z.object({
  /** The generation that the agent held before the read. The list shows every change that was confirmed by then. */
  generation: Count,
  ageMs: AgeMs,
  members: z.array(MemberListEntry),
});
export type MemberList = z.infer<typeof MemberList>;

/** How often a fault has come back, over what time, and how far apart it usually was. */
export const Recurrence = z.object({ times: Count, spanMs: AgeMs, gapMs: AgeMs });
export type Recurrence = z.infer<typeof Recurrence>;

/** How a member's peer port answers the reporting host. */
export const ProbeResult = z.object({
  id: EtcdId,
  /** The number of consecutive failed probes. */
  failures: Count,
  /** The time since the last answer or, after failures, since the first failed probe began. */
  ageMs: AgeMs,
  /** The result has been the same for long enough to rule out a member that is just starting or stopping. */
  steady: z.boolean(),
  /** The time that most of the latest probes took, if that is as long as `TIMING.slowProbeMs`. */
  roundTripMs: AgeMs.optional(),
  /** Present while the member keeps falling silent. A planned stop closes its port instead, and does not count. */
  dropouts: Recurrence.optional(),
});
export type ProbeResult = z.infer<typeof ProbeResult>;

/** New connections from the reporting host to a member's client port keep failing, while its peer port answers. */
export const ClientFailure = z.object({
  id: EtcdId,
  /** The URL that was dialled. The member may have another by now. */
  url: z.string(),
  /** One of `ClientFailureCause`. A later release may send another. */
  cause: z.string().max(64),
});
export type ClientFailure = z.infer<typeof ClientFailure>;

/** How a member has been getting on, as its own agent has seen over the last seconds. */
export const Progress = z.object({
  /** For how long it has answered every status request. */
  answeringMs: AgeMs,
  /** The rate at which it applies raft entries. */
  entriesPerSecond: z.number().nonnegative(),
  /** The time since it last applied one. */
  idleMs: AgeMs,
});
export type Progress = z.infer<typeof Progress>;

export const EtcdStatus = z.object({
  version: z.string(),
  leader: EtcdId.optional(),
  learner: z.boolean(),
  term: Count,
  raftIndex: Count,
  /** The last entry that the member has applied. `raftIndex` is the last that it knows to be committed. */
  appliedIndex: Count.optional(),
  dbBytes: Count,
  /** What a defrag would leave of `dbBytes`. */
  dbBytesInUse: Count.optional(),
  revision: Count.optional(),
  alarms: z.array(z.object({ kind: z.string(), memberId: EtcdId })),
  /** A downgrade is enabled. Only etcd 3.6 and later report this. */
  downgrading: z.literal(true).optional(),
});
export type EtcdStatus = z.infer<typeof EtcdStatus>;

/** The hashes of the keys and values that a cluster's voters had at one revision. */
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

/** What an agent observes of one of its members, and of that member's peers. */
export const Observation = z.object({
  cluster: StoredName,
  incarnation: Id,
  member: Id,
  /** The decision whose assignment the agent has acted on. */
  decision: DecisionRef,
  /** The summary of the predecessors in that assignment. Release 0.1.0 leaves this out. */
  predecessors: z.string().optional(),
  /** The capabilities that the assignment's spec needs. An agent that lacked one stored it without those fields. */
  needs: z.array(z.string()).optional(),
  /** The whole assignment. It is sent only in answer to a probe. */
  assignment: Assignment.optional(),
  /** This is sent only in answer to a probe. */
  installation: Installation.optional(),
  /** The last entry of the raft log on disk. It is sent only in answer to a probe, and only without a quorum. */
  position: z
    .object({
      term: Count,
      index: Count,
      /** The sizes of the database, of all data and of the free space. A recovery is checked against them. */
      disk: z.object({ dbBytes: Count, dataBytes: Count, freeBytes: Count.optional() }).optional(),
    })
    .optional(),
  /** The launch with which the agent last started etcd, or tried to. */
  launch: z
    .object({
      id: Id,
      /** The process is still running, and has run for long enough to rule out a crash loop. */
      stable: z.boolean(),
      /** etcd exited by itself, or cannot start with this launch. A kill from outside is no failure. */
      failure: Reason.optional(),
    })
    .optional(),
  /** The member's client and peer ports, so that they stay reserved even if the log has forgotten the member. */
  ports: z.array(Port).max(2).optional(),
  stage: Stage,
  reason: Reason.optional(),
  /** The member waits to join, the host checks have passed, and its seed, if any, is restored. */
  ready: z.boolean(),
  /** Present while an etcd process exists. */
  process: z.object({ pid: Count, address: Address, tls: z.boolean().optional() }).optional(),
  /** The agent has told etcd to stop. It closes its client port first, and may vote for some seconds more. */
  stopping: z.boolean().optional(),
  /** The member has reached a quorum recently, allowing for one election. */
  quorum: z.boolean(),
  /** The time since the member last reached a quorum. */
  contactAgeMs: AgeMs.optional(),
  status: EtcdStatus.optional(),
  /** When the member's certificates expire. */
  certificateExpiresAt: Timestamp.optional(),
  /** Absent until the member has files from a server of this release. */
  tls: TlsRevisions.optional(),
  /** How much a learner has received so far, or how much of its seed a founder has. */
  receivedBytes: Count.optional(),
  roster: MemberList.optional(),
  /** The member's etcd has run at some time, even if the log does not show that yet or has lost it. */
  hasStarted: z.boolean().optional(),
  /** The latest comparison that this agent has made. */
  comparison: Comparison.optional(),
  /** The member is a learner, and must not be promoted until its agent has compared the voters' data. */
  comparing: z.boolean().optional(),
  /** etcd is running on deleted files. The agent first saw that under the assignment of this `generation`. */
  deletedFiles: z.object({ reason: Reason, generation: Count }).optional(),
  /** Who runs an imported member, until its import is finished. */
  custody: Custody.optional(),
  /** Why the takeover with this task has failed on this host. */
  takeoverFailure: z.object({ task: Id, reason: Reason }).optional(),
  sightings: z.array(ProbeResult),
  /** The voters, its own included, that do not serve a new client on this host. */
  clientFailures: z.array(ClientFailure).optional(),
  /** Present while `status` is. */
  progress: Progress.optional(),
  /** The kernel does not let etcd run. The reason says why, and how to end that. */
  frozen: Reason.optional(),
  /** The agent is about to move the cluster's leadership, or is moving it. */
  movingLeader: z.boolean().optional(),
  /** The state of the step that this agent executes. */
  step: z
    .object({ id: Id, state: z.enum(['done', 'waiting', 'blocked']), reason: Reason.optional() })
    .optional(),
  warnings: z.array(Reason),
});
export type Observation = z.infer<typeof Observation>;

/** An assignment, a step or a request that an agent received and did not fully understand. */
export const NotUnderstood = z.object({
  reason: Reason,
  /** The cluster whose work is blocked by it, if any. */
  blocks: StoredName.optional(),
});
export type NotUnderstood = z.infer<typeof NotUnderstood>;

/** An agent's heartbeat. Reports are never stored. */
export const Report = z.object({
  v: z.literal(1),
  host: StoredName,
  ...HostFacts.shape,
  /** An id that is new each time the agent's process starts. */
  boot: Id,
  /** Counts this process's reports, so that a late one cannot overwrite a newer one. */
  number: Count,
  /** The host's wall clock. It is used only to warn of an offset. */
  wallMs: z.number(),
  /** The agent's release of Quorate. Release 0.1.0 sends neither this nor `capabilities`. */
  agentVersion: z.string().optional(),
  /** The keys of `CAPABILITIES` that the agent has. Keys from a later release are shown, and otherwise ignored. */
  capabilities: z.array(z.string()).optional(),
  nodeVersion: z.string().optional(),
  notUnderstood: z.array(NotUnderstood).optional(),
  etcdVersions: z.array(z.string()),
  /** Whether the host can restore a snapshot, and also raise its revision. Absent until the agent has checked. */
  restoreTool: z.enum(['none', 'plain', 'bumping']).optional(),
  /** The tools that `restoreTool` sums up. Release 0.1.0 leaves this out. */
  restoreTools: z.array(RestoreTool).optional(),
  /** The ports in the host's range that something other than a member is using. */
  busyPorts: z.array(Port),
  /** The incarnations of the members that have a data folder on this host, even those that the agent does not know. */
  holdings: z.array(z.string()).default([]),
  /** The folders in which the host has the TLS files of imported clusters. */
  inheritedFolders: z.array(z.string()).optional(),
  /** What the host checks find on a host that has no member, apart from busy ports. */
  problems: z.array(Reason).optional(),
  /** The retired members whose data is no longer where it was set aside. */
  cleared: z.array(Id).optional(),
  members: z.array(Observation),
  /** The {@link RedialPace} that the agent follows, if it has been given one. */
  redialSpreadMs: Count.optional(),
  /** Why the agent cannot open its own folder. Its id is then unknown, so `agent` is made up and claims no name. */
  stranded: Reason.optional(),
  /** The folder of a stranded agent belongs to this agent of another host. */
  folderOwner: z.object({ host: StoredName, agent: Id }).optional(),
});
export type Report = z.infer<typeof Report>;

/** Tells an agent the time over which the fleet spreads its attempts to reconnect after a bus outage. */
export const RedialPace = z.object({ redialSpreadMs: Count.max(10 * 60_000) });
export type RedialPace = z.infer<typeof RedialPace>;

/** Asks an agent to probe its member of a cluster. The answer is a report that holds only that fresh observation. */
export const ProbeRequest = z.object({ cluster: StoredName.optional() });
