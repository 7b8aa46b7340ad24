import * as z from 'zod';
import { LIMITS } from './limits.ts';
import { Count, Id, StoredName } from './names.ts';

/** A position in a member's log: the member, an offset, and the bytes before that offset. Callers only pass it back. */
export const LogCursor = z
  .string()
  .regex(/^[\w-]{1,64}\.\d{1,15}\.[\w-]{0,1400}$/, 'expected the "next" of an earlier answer');

export const LogRequest = z.strictObject({
  /** The page begins here. Pass the `next` of the previous page. */
  after: LogCursor.optional(),
  /** Without `after`, the page begins this many lines before the end. */
  lines: z.union([Count.max(LIMITS.logLines), z.literal('all')]).default(1000),
  /** Holds the answer for a moment while there is no new line, and leaves out a line that is not finished. */
  follow: z.boolean().default(false),
  /** The incarnation of one member that the host has had. The default is the last one that ran. */
  member: Id.optional(),
});

/** What the controller asks of an agent. `members` are the incarnations to choose from, oldest first. */
export const AgentLogRequest = z.object({
  ...LogRequest.omit({ member: true }).shape,
  cluster: StoredName,
  members: z.array(Id),
});
export type AgentLogRequest = z.infer<typeof AgentLogRequest>;

export const AgentLogPage = z.object({
  ok: z.literal(true),
  /** The incarnation of the member that wrote these lines. */
  member: Id,
  lines: z.array(z.string()),
  next: LogCursor,
  /** More lines can be read at once. */
  more: z.boolean(),
  /** The log no longer holds the position `after`, so lines may be missing before this page. */
  gap: z.boolean(),
});
export type AgentLogPage = z.infer<typeof AgentLogPage>;

export const LogPage = AgentLogPage.extend({
  /** The member has left the cluster, and no other follows it on this host. */
  left: z.boolean(),
});
export type LogPage = z.infer<typeof LogPage>;
