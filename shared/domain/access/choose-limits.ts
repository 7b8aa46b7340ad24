import type { AccessCommand, Grant } from '../../contracts/access.ts';
import { type GrantLimits, pickLimits } from '../../contracts/grant-limits.ts';
import { endsWithin, type Reader } from './scope.ts';

type GrantBody = Extract<AccessCommand, { verb: 'grant' }>['body'];

const askedLimits = ({ clusters, ttlMs }: GrantBody, nowMs: number): GrantLimits =>
  pickLimits({
    clusters: clusters && [...new Set(clusters)].sort(),
    expiresAt: ttlMs === undefined ? undefined : new Date(nowMs + ttlMs).toISOString(),
  });

/**
 * Returns the limits of a new file. A limit that the command leaves out is kept, so that only a revocation can lift
 * one. The result ends no later than the caller's own grant.
 */
export function chooseLimits(
  body: GrantBody,
  known: Grant | undefined,
  caller: Reader,
  nowMs: number,
): GrantLimits {
  if (body.role === 'host') return {};
  const kept = known && (!known.revoked || known.held) ? pickLimits(known) : {};
  const limits = { ...kept, ...askedLimits(body, nowMs) };
  return !caller || endsWithin(caller, limits) ? limits : { ...limits, expiresAt: caller.expiresAt };
}

/** Whether a grant's present file has the clusters that a command asks for, and lasts no longer than it asks. */
export function hasAskedLimits(body: GrantBody, known: Grant, nowMs: number): boolean {
  const asked = askedLimits(body, nowMs);
  return (asked.clusters ?? known.clusters)?.join() === known.clusters?.join() && endsWithin(asked, known);
}
