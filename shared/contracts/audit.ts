import * as z from 'zod';
import { FileId, Role } from './access.ts';
import { LOG_VERSION } from './events.ts';
import { Count, Id, StoredName, Timestamp } from './names.ts';

const common = { v: z.literal(LOG_VERSION), id: Id, at: Timestamp, name: StoredName, by: z.string() };

/**
 * Records who was given something secret, or had data deleted. These events have a subject of their own, because an
 * earlier server holds any name whose access subject has an event that it does not know.
 */
export const AuditEvent = z.discriminatedUnion('type', [
  /** `by` was given the credentials file of `name`. */
  z.object({ ...common, type: z.literal('credentials.downloaded'), role: Role, file: FileId }),
  /** `by` let the file of `name` in again. The grant itself goes on naming whoever granted it. */
  z.object({ ...common, type: z.literal('credentials.readmitted'), role: Role }),
  /** `by` began to read a snapshot that is stored under `name`, and no cluster of that name could record it. */
  z.object({ ...common, type: z.literal('snapshot.downloaded'), snapshot: Id }),
  /** `by` has asked for the deletion of such a snapshot. */
  z.object({ ...common, type: z.literal('snapshot.deleted'), snapshot: Id }),
  /** `by` has had the server's secret replaced by the one with the id `secret`. `name` is `quorate`. */
  z.object({ ...common, type: z.literal('secret.replaced'), secret: Id }),
  /** `by` has asked for the deletion of the folder that `member` of the cluster `name` left on `host`. */
  z.object({
    ...common,
    type: z.literal('set-aside.deletion-ordered'),
    host: StoredName,
    member: Id,
    bytes: Count,
  }),
]);
export type AuditEvent = z.infer<typeof AuditEvent>;
