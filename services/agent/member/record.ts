import * as z from 'zod';
import { Assignment } from '../../../shared/contracts/assignment.ts';
import { Reason } from '../../../shared/contracts/errors.ts';
import { LOG_VERSION, MemberEvent, Stage } from '../../../shared/contracts/events.ts';
import { Custody } from '../../../shared/contracts/import.ts';
import { HeldLogin } from '../../../shared/contracts/login.ts';
import { Count, Id, Timestamp } from '../../../shared/contracts/names.ts';

/** Everything that an agent stores about a member. A stage is saved with its event, so neither is lost or doubled. */
export const MemberRecord = z.object({
  v: z.literal(1),
  assignment: Assignment,
  stage: Stage,
  reason: Reason.optional(),
  /** etcd has been launched in the member's data folder, and so may have voted. */
  launched: z.boolean(),
  /** etcd has answered on its peer port, and so has written its raft log. */
  hasStarted: z.boolean(),
  /** The launch under which etcd was last started. It is stored before the start, so no process has a later one. */
  launch: Id.optional(),
  /** The revision of the TLS files with which etcd was last started. It too is stored before the start. */
  tlsRevision: Count.optional(),
  /** Who runs an imported member, until its import is finished. A change is stored before it is carried out. */
  custody: Custody.optional(),
  takeoverFailure: z.object({ task: Id, reason: Reason }).optional(),
  /** A later incarnation has reported that the decision with this generation ended this member's cluster. */
  superseded: z.object({ generation: Count, source: z.string() }).optional(),
  /** The member was seen running at this address on another machine, so the data here is an outdated copy. */
  ranElsewhere: z.string().optional(),
  /** Why this machine last declined to start the member. It causes no event: another machine may be the host. */
  withheld: Reason.optional(),
  /** When the member last had a quorum unknown to the control plane, by this host's clock. Only a warning uses it. */
  servedAt: Timestamp.optional(),
  /** When etcd has lately died after it had served, by this host's clock, and why it last did. */
  exits: z.object({ times: z.array(z.number()), last: Reason }).optional(),
  /** The decrypted login that the assignment names. It is sent nowhere but to etcd. */
  login: HeldLogin.optional(),
  /** This is kept after the member is gone, so that a late assignment cannot bring it back. */
  retired: z
    .object({ at: Timestamp, setAside: z.string().optional(), servedLate: z.boolean().optional() })
    .optional(),
  /** Events that the log has not yet acknowledged, oldest first. */
  outbox: z.array(MemberEvent),
  /** The last event that the log acknowledged. The log can still lose it. */
  delivered: z.object({ event: MemberEvent, seq: Count }).optional(),
});
export type MemberRecord = z.infer<typeof MemberRecord>;

/** Whether the intent is one that no later assignment can undo. */
export const isFinal = (intent: Assignment['intent']): boolean => intent === 'retire' || intent === 'release';

/** Whether the member is released, so that Quorate must not touch its etcd, data, keys or binary. */
export const isReleased = ({ assignment }: MemberRecord): boolean => assignment.intent === 'release';

/** Whether the member's etcd is its old supervisor's, so that the agent only watches it. */
export const isObserved = ({ custody }: MemberRecord): boolean => custody === 'old' || custody === 'stopping';

/** Builds the event that announces that a member has reached a stage. */
export function stageEvent(
  stage: Stage,
  { cluster, incarnation, host, member, operation, identity, memberId }: Assignment,
  { id, agent, at }: { id: string; agent: string; at: Date },
): MemberEvent {
  return {
    v: LOG_VERSION,
    id,
    type: `member.${stage}`,
    cluster,
    incarnation,
    host,
    member,
    agent,
    at: at.toISOString(),
    operation,
    memberId: identity?.memberId ?? memberId,
  };
}
