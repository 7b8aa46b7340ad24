import * as z from 'zod';
import { Credentials } from './access.ts';
import { Reason } from './errors.ts';
import { LIMITS } from './limits.ts';
import { Id } from './names.ts';

/**
 * The phases of a rotation of the secret, in order. Each begins once every server has applied the one before.
 * - `share`: the servers store the new secret, and nothing uses it yet.
 * - `logins`: only new passwords work, except for the hosts and apps that have yet to fetch theirs.
 * - `bus`: no old password works, and the bus has a certificate from its new CA.
 * - `clusters`: the hosts stop trusting the old CA of the bus, and each cluster gets CAs from the new secret.
 * - `done`: the old secret is deleted.
 *
 * A rotation can be `cancelled` only in the first.
 */
export const SecretPhase = z.enum(['share', 'logins', 'bus', 'clusters', 'done', 'cancelled']);
export type SecretPhase = z.infer<typeof SecretPhase>;

/** What a server stores of the latest rotation, beside the secret's own file. It holds no secret. */
export const SecretRotation = z.object({
  v: z.literal(1),
  /** The id of the new secret. */
  secret: Id,
  phase: SecretPhase,
  /** Counts the changes to this record, so that a server can say which one it has applied. */
  number: z.int(),
  /** The id of the server that moves it on. */
  driver: z.string(),
  by: z.string(),
  /** The idempotency key of the command that began it. */
  command: z.string().optional(),
  force: z.boolean(),
  /** The names that have yet to confirm that they have their new file, each with the id of its file. */
  awaited: z.record(z.string(), z.string()),
  /** The names whose files have stopped working, and have not been replaced over the bus. */
  cutOff: z.array(z.string()),
});
export type SecretRotation = z.infer<typeof SecretRotation>;

export const isUnderWay = (rotation: Pick<SecretRotation, 'phase'> | undefined): boolean =>
  rotation !== undefined && rotation.phase !== 'done' && rotation.phase !== 'cancelled';

export const RotateSecretCommand = z.strictObject({
  id: z.string().min(1).max(128).optional(),
  /** Waits for no application and no absent host. */
  force: z.boolean().default(false),
  dryRun: z.boolean().default(false),
});
export type RotateSecretCommand = z.output<typeof RotateSecretCommand>;

export const SecretStatus = z.object({
  ok: z.literal(true),
  changed: z.boolean(),
  /** The id of the server's secret. During a rotation, it is that of the new one. */
  secret: z.string(),
  /** The phase of the latest rotation. Null if there has been none. */
  phase: SecretPhase.nullable(),
  /** The id of the secret that the latest rotation has made. It differs from `secret` only after a cancellation. */
  rotatesTo: z.string().nullable(),
  waitingFor: z.array(Reason),
  warnings: z.array(Reason),
});
export type SecretStatus = z.infer<typeof SecretStatus>;

/** Says which credentials the caller has stored: the proof of its password, and the ids of the CAs that it trusts. */
export const RenewRequest = z.strictObject({
  proof: z.string().max(LIMITS.proofChars),
  cas: z.array(z.string().max(64)).max(8),
});
export type RenewRequest = z.infer<typeof RenewRequest>;

/** With no `credentials`, the caller has the current ones, and the server counts on that from then on. */
export const Renewed = z.object({ ok: z.literal(true), credentials: Credentials.optional() });
export type Renewed = z.infer<typeof Renewed>;
