import * as z from 'zod';
import { Reason } from './errors.ts';
import { LOG_VERSION } from './events.ts';
import { ClusterPatterns, GrantLimits, GrantTtlMs, HostPatterns } from './grant-limits.ts';
import { LIMITS } from './limits.ts';
import { Count, Id, Name, StoredName, Timestamp } from './names.ts';

/** The roles that `grant` takes. Each has a credentials file. */
export const ROLES = ['host', 'operator', 'viewer', 'app'] as const;
export const FileRole = z.enum(ROLES);
export const Role = z.enum([...ROLES, 'token']);
export type Role = z.infer<typeof Role>;

/** Who sent a message, as authenticated by the bus, with the limits of its grant. */
export interface Caller extends GrantLimits {
  role: Role;
  name: string;
}

/** Identifies one of a name's credentials files. The file's password is derived from this and the server's secret. */
export const FileId = z.object({ series: Id, number: Count });
export type FileId = z.infer<typeof FileId>;

/**
 * Why a name is refused until an operator acts.
 * - `restored`: it comes from a backup, and may have been revoked after that backup was made.
 * - `seen`: it tried to log in with a file of which the server has no record.
 * - `contested`: it has two files, and the server cannot tell which is the newer.
 * - `newer`: its latest event is from a later release. This release does not understand it, and cannot readmit it.
 */
export const Hold = z.enum(['restored', 'seen', 'contested', 'newer']);
export type Hold = z.infer<typeof Hold>;

/** Whom a join token lets in, and what it presets for them. */
export const TokenTerms = z.object({
  /** How many hosts it may let in, and how many it has. */
  uses: z.int().min(1).max(LIMITS.hosts).optional(),
  used: Count,
  /** Identifies its latest uses, so that a join that is repeated at another server counts once. */
  recent: z.array(z.string()),
  names: HostPatterns.optional(),
  zone: Name.optional(),
  spareFor: ClusterPatterns.optional(),
});

/** The current access of one name. It holds no secret. */
export const Grant = z.object({
  name: StoredName,
  role: Role,
  /** Counts the changes to this name from 1. The highest number wins. */
  number: Count,
  revoked: z.boolean(),
  /** Who granted or revoked it. A hold and a readmission keep the name of whoever granted it. */
  by: z.string(),
  at: Timestamp,
  /** The id of the event that records this grant. */
  id: Id,
  /** The idempotency key of the command that made this grant. */
  command: z.string().optional(),
  /** The series of this name's files, oldest first. A new file belongs to the last, and has the grant's `number`. */
  series: z.array(Id).optional(),
  /** Set if the grant keeps an earlier file: one from before the server lost its history, or that of a used token. */
  file: FileId.optional(),
  /** Set only if `revoked` is true. */
  held: Hold.optional(),
  /** With the hold `newer`: what is not understood. If that is the role, `role` is set to `viewer`. */
  unknown: z.string().optional(),
  /** Set for a join token, until it is revoked. */
  join: TokenTerms.optional(),
  ...GrantLimits.shape,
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
  grant: z
    .strictObject({
      ...common,
      role: FileRole,
      rotate: z.boolean().default(false),
      clusters: ClusterPatterns.optional(),
      ttlMs: GrantTtlMs.optional(),
    })
    .refine(({ role, clusters, ttlMs }) => role !== 'host' || (clusters ?? ttlMs) === undefined, {
      path: ['role'],
      error: 'the grant of a host is for any cluster, and does not expire',
    }),
  revoke: z.strictObject(common),
};
export type AccessCommand =
  | { verb: 'grant'; name: string; body: z.output<typeof AccessCommands.grant> }
  | { verb: 'revoke'; name: string; body: z.output<typeof AccessCommands.revoke> };

/** Lets held names back in, with the credentials files that they already have. */
export const ReadmitCommand = z
  .strictObject({
    ...common,
    names: z.array(Name).default([]),
    /** Readmits every name that is held as `restored`, and every host that is held as `seen`. */
    all: z.boolean().default(false),
    /** These names are revoked instead. */
    except: z.array(Name).default([]),
    /** Names to readmit with a file that the caller has a copy of, each with the proof of that file's password. */
    files: z
      .array(z.strictObject({ name: Name, role: FileRole, proof: z.string().max(LIMITS.proofChars) }))
      .default([]),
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
  /** The names that still wait for an operator to act. */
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
  /** The role `server` is for the control plane itself. */
  role: z.enum([...Role.options, 'server']).optional(),
  user: Text,
  password: Text,
  /** This is in PEM, as are `cert` and `key`. */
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
  /** Absent after a revocation. */
  credentials: Credentials.optional(),
  /** The caller changed its own credentials, so it is disconnected right after this answer. */
  cutsCaller: z.boolean(),
  warnings: z.array(Reason),
});
export type AccessChanged = z.infer<typeof AccessChanged>;
