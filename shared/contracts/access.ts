import { z } from 'zod';
import { Reason } from './errors.ts';
import { LOG_VERSION } from './events.ts';
import { Count, Id, Name, StoredName, Timestamp } from './names.ts';

export const ROLES = ['host', 'operator', 'viewer'] as const;
export const Role = z.enum(ROLES);
export type Role = z.infer<typeof Role>;

/** Who sent a message. The bus says so, not the sender. */
export interface Caller {
  role: Role;
  name: string;
}

/** One of the credentials files that a name has had. Its password follows from this and the server's secret. */
export const FileId = z.object({ series: Id, number: Count });
export type FileId = z.infer<typeof FileId>;

/**
 * Why a name is refused until an operator has seen to it. It may have been revoked after the backup that was `restored`;
 * or it was `seen` trying a file of which the server has no record; or it is `contested` by two files whose order is not known.
 * With `newer`, a later release has had the last word on it, which this one does not understand and so cannot readmit.
 */
export const Hold = z.enum(['restored', 'seen', 'contested', 'newer']);
export type Hold = z.infer<typeof Hold>;

/** The last word on one name. It holds no secret. */
export const Grant = z.object({
  name: StoredName,
  role: Role,
  /** Counts the changes under this name from 1. The highest stands. */
  number: Count,
  revoked: z.boolean(),
  by: z.string(),
  at: Timestamp,
  /** Of the event that records it. */
  id: Id,
  /** The key of the command that made it. */
  command: z.string().optional(),
  /** The series of this name's files, oldest first. A new file is of the last, under the grant's `number`. */
  series: z.array(Id).optional(),
  /** Set if it stands for a file from before the server lost its history, and not for a new one. */
  file: FileId.optional(),
  /** Only with `revoked`. */
  held: Hold.optional(),
  /** With the hold `newer`: what is not understood. If that is the role, `role` is `viewer`. */
  unknown: z.string().optional(),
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

/** Lets names that are held in again, with the files that they have. */
export const ReadmitCommand = z
  .strictObject({
    ...common,
    names: z.array(Name).default([]),
    /** Every name that was restored, and every host that was seen. */
    all: z.boolean().default(false),
    /** These are revoked. */
    except: z.array(Name).default([]),
    /** Names to let in with a file of which the caller has a copy, each with the proof of that file's password. */
    files: z.array(z.strictObject({ name: Name, role: Role, proof: z.string().max(128) })).default([]),
    dryRun: z.boolean().default(false),
  })
  .refine(
    ({ all, names, files }) => all || names.length + files.length > 0,
    'give "all", "names" or "files"',
  );
export type ReadmitCommand = z.output<typeof ReadmitCommand>;

export const Readmitted = z.object({
  ok: z.literal(true),
  readmitted: z.array(z.string()),
  revoked: z.array(z.string()),
  /** The names that still wait for an operator's word. */
  held: z.array(z.string()),
  warnings: z.array(Reason),
});
export type Readmitted = z.infer<typeof Readmitted>;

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
