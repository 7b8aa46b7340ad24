import * as z from 'zod';
import { Reason } from './errors.ts';
import { Count, Id, Name, StoredName, Timestamp } from './names.ts';

/** The folder of a member that has left, under `set-aside` in its agent's `--etcd-dir`. */
export const SetAsideFolder = z.object({
  cluster: StoredName,
  host: StoredName,
  /** The member's incarnation. */
  member: Id,
  path: z.string(),
  /** The disk space that deleting the folder frees. */
  bytes: Count,
  /** When it was set aside, by the host's clock. */
  at: Timestamp,
  /** What to know before deleting it, such as that an imported member's data lies elsewhere. */
  warnings: z.array(Reason),
});
export type SetAsideFolder = z.infer<typeof SetAsideFolder>;

export const SetAsideListRequest = z.strictObject({
  cluster: Name.optional(),
  /** The page begins after this folder. Pass the `next` of the previous page. */
  after: z.string().max(200).optional(),
});

/** What the controller asks of an agent. `scope` has the patterns of a confined caller. */
export const AgentListRequest = z.object({
  ...SetAsideListRequest.shape,
  scope: z.array(z.string()).optional(),
});
export type AgentListRequest = z.infer<typeof AgentListRequest>;

export const SetAsidePage = z.object({
  ok: z.literal(true),
  data: z.array(SetAsideFolder),
  next: z.string().optional(),
});
export type SetAsidePage = z.infer<typeof SetAsidePage>;

export const SetAsideDeleteRequest = z.strictObject({
  /** The incarnation of the member whose folder is to be deleted. */
  member: Id,
  dryRun: z.boolean().default(false),
  /** Who asks. A secured bus records the name in the caller's credentials instead. */
  by: z.string().min(1).max(128).optional(),
});

export const AgentDeleteRequest = z.object({ cluster: StoredName, member: Id, dryRun: z.boolean() });
export type AgentDeleteRequest = z.infer<typeof AgentDeleteRequest>;

export const SetAsideDeleted = z.object({
  ok: z.literal(true),
  /** False in a dry run, and if there was no such folder. */
  changed: z.boolean(),
  /** The folder as it was, or null if there was none. */
  folder: SetAsideFolder.nullable(),
});
export type SetAsideDeleted = z.infer<typeof SetAsideDeleted>;
