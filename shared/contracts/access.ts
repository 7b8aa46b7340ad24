import { z } from 'zod';
import { Reason } from './errors.ts';
import { LOG_VERSION } from './events.ts';
import { Count, Id, StoredName, Timestamp } from './names.ts';

export const ROLES = ['host', 'operator', 'viewer'] as const;
export const Role = z.enum(ROLES);
export type Role = z.infer<typeof Role>;

/** Who sent a message. The bus says so, not the sender. */
export interface Caller {
  role: Role;
  name: string;
}

/** The last word on one name. It holds no secret. */
export const Grant = z.object({
  name: StoredName,
  role: Role,
  /** Counts the changes under this name from 1. The password follows from it, and the highest stands. */
  number: Count,
  revoked: z.boolean(),
  by: z.string(),
  at: Timestamp,
  /** Of the event that records it. */
  id: Id,
  /** The key of the command that made it. */
  command: z.string().optional(),
});
export type Grant = z.infer<typeof Grant>;

export const AccessEvent = Grant.omit({ revoked: true }).extend({
  v: z.literal(LOG_VERSION),
  type: z.enum(['access.granted', 'access.revoked']),
});
export type AccessEvent = z.infer<typeof AccessEvent>;

const common = { id: z.string().min(1).max(128).optional() };

/** The body of each command on a name, by verb. */
export const AccessCommands = {
  grant: z.strictObject({ ...common, role: Role, rotate: z.boolean().default(false) }),
  revoke: z.strictObject(common),
};
export type AccessCommand =
  | { verb: 'grant'; name: string; body: z.output<typeof AccessCommands.grant> }
  | { verb: 'revoke'; name: string; body: z.output<typeof AccessCommands.revoke> };

const Text = z.string().min(1).optional();

/** A credentials file. Quorate writes the first six fields; the others are for a NATS server that asks for them. */
export const Credentials = z.object({
  v: z.literal(1),
  urls: z.array(z.string().min(1)).optional(),
  name: StoredName.optional(),
  /** `server` is the control plane's own. */
  role: z.enum([...ROLES, 'server']).optional(),
  user: Text,
  password: Text,
  /** In PEM, as are `cert` and `key`. */
  ca: Text,
  token: Text,
  nkeySeed: Text,
  /** The text of a NATS `.creds` file. */
  creds: Text,
  cert: Text,
  key: Text,
  /** With the role `server`: another Quorate server runs this bus, and applies grants to it. */
  managed: z.boolean().optional(),
});
export type Credentials = z.infer<typeof Credentials>;

export const AccessChanged = z.object({
  ok: z.literal(true),
  changed: z.boolean(),
  grant: Grant,
  /** Of a grant. */
  credentials: Credentials.optional(),
  /** The change is to the caller's own credentials, so it is answered first and cuts the connection next. */
  cutsCaller: z.boolean(),
  warnings: z.array(Reason),
});
export type AccessChanged = z.infer<typeof AccessChanged>;
