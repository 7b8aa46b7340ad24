import type { Caller, Grant } from '../../contracts/access.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import { hasExpired, hasLimits, pickLimits } from '../../contracts/grant-limits.ts';
import { accessEnded } from '../../reasons/access.ts';
import { accessExpired, grantUnread } from '../../reasons/rights.ts';
import type { Grants } from './grants.ts';

/** What the bus says of a sender. It knows whether the sender's grant has limits, but not which. */
export interface Login extends Pick<Caller, 'role' | 'name'> {
  limited?: boolean | undefined;
}

export const toCaller = (grant: Grant): Caller => ({
  role: grant.role,
  name: grant.name,
  ...pickLimits(grant),
});

export const checkExpiry = (caller: Caller, nowMs: number): Reason | undefined =>
  caller.expiresAt !== undefined && hasExpired(caller, nowMs)
    ? accessExpired(caller.role, caller.name, caller.expiresAt)
    : undefined;

/**
 * Returns a sender with its limits, or refuses one whose access has ended. The bus lets such a sender in until it
 * reloads, which may wait for a person or for a server that is down. The bus can also be ahead of this server.
 */
export function identifyCaller(
  { role, name, limited = false }: Login,
  grants: Grants,
  nowMs: number,
): { ok: true; caller: Caller } | Refusal {
  const grant = grants.get(name);
  if (grant && (grant.revoked || grant.role !== role))
    return refuse(accessEnded(role, name, grant.held ? 'held' : 'revoked'));
  const caller = grant ? toCaller(grant) : { role, name };
  if (limited && !hasLimits(caller)) return refuse(grantUnread(name));
  if (!limited && hasLimits(caller)) return refuse(accessEnded(role, name, 'revoked'));
  const expiry = checkExpiry(caller, nowMs);
  return expiry ? refuse(expiry) : { ok: true, caller };
}

/** Returns the grants as the bus must enforce them now: an expired one counts as revoked. */
export const withExpiredRevoked = (grants: Grant[], nowMs: number): Grant[] =>
  grants.map((grant) => (hasExpired(grant, nowMs) ? { ...grant, revoked: true } : grant));
