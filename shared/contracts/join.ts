// A join token is a grant with the role `token`. Its holder can do one thing, which is to trade it for a host's grant.

import * as z from 'zod';
import { Credentials, Grant, TokenTerms } from './access.ts';
import { Reason } from './errors.ts';
import { GrantTtlMs } from './grant-limits.ts';
import { Timestamp } from './names.ts';

const HOUR_MS = 60 * 60_000;

/** A server's token yields the secret and cannot be revoked, so it is short-lived. */
export const TOKEN_TTL_MS = { host: 24 * HOUR_MS, server: HOUR_MS, serverMax: 24 * HOUR_MS } as const;

export const TokenCommand = z.strictObject({
  id: z.string().min(1).max(128).optional(),
  ttlMs: GrantTtlMs.default(TOKEN_TTL_MS.host),
  ...TokenTerms.omit({ used: true, recent: true }).shape,
});
export type TokenCommand = z.output<typeof TokenCommand>;

export const TokenMade = z.object({
  ok: z.literal(true),
  token: z.string(),
  grant: Grant,
  warnings: z.array(Reason),
});
export type TokenMade = z.infer<typeof TokenMade>;

/** `key` is a random text that the host keeps secret. A repeat with the same key gets the same credentials. */
export const JoinRequest = z.strictObject({ key: z.string().min(16).max(128) });

export const HostPresets = TokenTerms.pick({ zone: true, spareFor: true });
export type HostPresets = z.infer<typeof HostPresets>;

export const Joined = z.object({
  ok: z.literal(true),
  credentials: Credentials,
  ...HostPresets.shape,
  warnings: z.array(Reason),
});
export type Joined = z.infer<typeof Joined>;

/** What a new server shows to one that runs. `proof` follows from the secret and `expiresAt`. */
export const ServerTicket = z.object({ expiresAt: Timestamp, proof: z.string().max(128) });
export type ServerTicket = z.infer<typeof ServerTicket>;

export const ServerJoined = z.object({ ok: z.literal(true), secret: z.string(), operators: z.array(Grant) });
export type ServerJoined = z.infer<typeof ServerJoined>;

/** What the text of a token holds. Only a server's token has a ticket. */
export const TokenContent = z.object({
  login: Credentials.pick({
    v: true,
    urls: true,
    name: true,
    role: true,
    user: true,
    password: true,
    ca: true,
  }),
  ticket: ServerTicket.optional(),
});
export type TokenContent = z.infer<typeof TokenContent>;
