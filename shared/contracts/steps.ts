import * as z from 'zod';
import { EtcdId, Id, StoredName } from './names.ts';
import { Launch } from './rollout.ts';

const target = {
  /** The member's incarnation. */
  member: Id,
  host: StoredName,
};

/** The fields of an action that takes a voter out of service for a while. */
const interrupting = { ...target, memberId: EtcdId, allowDowntime: z.boolean() };

export const Alarm = z.enum(['NOSPACE', 'CORRUPT']);
export type Alarm = z.infer<typeof Alarm>;

/** One change to a running cluster. Every kind can be repeated without harm. */
export const Action = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('add-learner'), ...target, peerUrl: z.string() }),
  z.object({ kind: z.literal('promote'), ...target, memberId: EtcdId }),
  z.object({
    kind: z.literal('remove'),
    ...target,
    memberId: EtcdId,
    wasUp: z.boolean(),
    ifUnreachable: z.literal(true).optional(),
  }),
  z.object({ kind: z.literal('update-peer'), ...target, memberId: EtcdId, peerUrl: z.string() }),
  /** Makes it safe to stop a member. Its own agent does this just before a stop, so it is never a step by itself. */
  z.object({ kind: z.literal('step-down'), ...interrupting }),
  /** The member's own agent executes these two, and begins with a step-down. */
  z.object({ kind: z.literal('restart'), ...interrupting, launch: Launch }),
  z.object({ kind: z.literal('defrag'), ...interrupting, compact: z.boolean() }),
  /** Restarts a member as it is, so that etcd reads its CAs again and ends its connections. */
  z.object({ kind: z.literal('reload-tls'), ...interrupting, listenWithTls: z.boolean() }),
  /** These pass an imported member from its old supervisor to its agent, and back. */
  z.object({ kind: z.literal('take-over'), ...interrupting }),
  z.object({ kind: z.literal('hand-back'), ...interrupting }),
  /** Clears every alarm of one kind, by default NOSPACE, whichever member raised it. */
  z.object({ kind: z.literal('disarm'), ...target, memberId: EtcdId, alarm: Alarm.optional() }),
  /** This is executed by the agent of the member that reported the downgrade. */
  z.object({ kind: z.literal('cancel-downgrade'), ...target, memberId: EtcdId }),
  z.object({ kind: z.literal('move-leader'), ...target, memberId: EtcdId }),
]);
export type Action = z.infer<typeof Action>;

export const Step = z.object({
  id: Id,
  action: Action,
  /** The incarnation of the member whose agent makes the calls. */
  executor: Id,
});
export type Step = z.infer<typeof Step>;

/** What an operation waits for. An operation is done when all its goals are met. */
export const Goal = z.discriminatedUnion('until', [
  /** The host's wanted member is a voter. The goal names the host, so that it survives a rebuild of the member. */
  z.object({ until: z.literal('voter'), host: StoredName }),
  /** Like `voter`, but the member must also have been seen serving since the operation began. */
  z.object({ until: z.literal('serving'), host: StoredName }),
  z.object({ until: z.literal('stopped'), host: StoredName }),
  z.object({ until: z.literal('gone'), ...target }),
  /** The rollout, or the snapshot that was ordered, is finished. */
  z.object({ until: z.enum(['rolled-out', 'saved']), task: Id }),
  /** The cluster serves under this incarnation, on all of its hosts that are present. */
  z.object({ until: z.literal('restored'), task: Id }),
  /** The CA rotation, or the switch to TLS, is finished. */
  z.object({ until: z.enum(['ca-rotated', 'tls-on']), task: Id }),
  /** The agents run all the members of an imported cluster, or have handed them all back. */
  z.object({ until: z.enum(['taken-over', 'handed-back']), task: Id }),
  /** Every member that can be reached has the current TLS files, and any restart that they need and that is safe. */
  z.object({ until: z.literal('certified'), task: Id, allowDowntime: z.boolean() }),
  /** An agent has executed this step, which is all that the operation does. */
  z.object({ until: z.literal('executed'), task: Id, action: Action }),
]);
export type Goal = z.infer<typeof Goal>;
export type MemberGoal = Extract<Goal, { host: string }>;
