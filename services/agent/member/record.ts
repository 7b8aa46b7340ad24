import { z } from 'zod';
import { Assignment } from '../../../shared/contracts/assignment.ts';
import { Reason } from '../../../shared/contracts/errors.ts';
import { LOG_VERSION, MemberEvent, Stage } from '../../../shared/contracts/events.ts';
import { HeldLogin } from '../../../shared/contracts/login.ts';
import { Count, Id, Timestamp } from '../../../shared/contracts/names.ts';

/** All that an agent stores of one member. A stage and its event are saved together, so neither is lost or doubled. */
export const MemberRecord = z.object({
  v: z.literal(1),
  assignment: Assignment,
  stage: Stage,
  reason: Reason.optional(),
  /** etcd has been launched in the member's data folder, and so may have voted. */
  launched: z.boolean(),
  /** It has answered on its peer port, and so has written its raft log. */
  hasStarted: z.boolean(),
  /** The launch under which etcd was last started. It is stored first, so no process runs under a later one. */
  launch: Id.optional(),
  /** A member of a later incarnation has said that the decision with this generation ended this member's cluster. */
  superseded: z.object({ generation: Count, source: z.string() }).optional(),
  /** The member has been seen to run at this address on another machine, so the data here is an outdated copy. */
  ranElsewhere: z.string().optional(),
  /** Why this machine did not start the member when it last tried. It makes no event, since another may be the host. */
  withheld: Reason.optional(),
  /** When it last had a quorum without the control plane's word, by this host's clock. It serves only a warning. */
  servedAt: Timestamp.optional(),
  /** The login that the assignment names, decrypted. It never leaves this host but to etcd. */
  login: HeldLogin.optional(),
  /** Kept after the member is gone, so that a late assignment cannot bring it back. */
  retired: z
    .object({ at: Timestamp, setAside: z.string().optional(), servedLate: z.boolean().optional() })
    .optional(),
  /** Events that the log has not yet acknowledged, oldest first. */
  outbox: z.array(MemberEvent),
  /** The last that it did acknowledge, which it can still lose. */
  delivered: z.object({ event: MemberEvent, seq: Count }).optional(),
});
export type MemberRecord = z.infer<typeof MemberRecord>;

/** What a member leaves behind when it retires. */
export type Remains = Omit<NonNullable<MemberRecord['retired']>, 'at'>;

/** No later assignment undoes one of these. */
export const isFinal = (intent: Assignment['intent']): boolean => intent === 'retire' || intent === 'release';

/** Its etcd, data, keys and program are no longer Quorate's to touch. */
export const isReleased = ({ assignment }: MemberRecord): boolean => assignment.intent === 'release';

/** The event that says that a member has reached a stage. */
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
