import type { Grant } from '../../contracts/access.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import { CONTROLLER_NAME } from '../../contracts/events.ts';
import { hasExpired } from '../../contracts/grant-limits.ts';
import type { TokenCommand } from '../../contracts/join.ts';
import { LIMITS } from '../../contracts/limits.ts';
import {
  hostNameTaken,
  tokenEnded,
  tokenExpired,
  tokenForOtherNames,
  tokenUsedUp,
  tooManyHostGrants,
} from '../../reasons/join.ts';
import { authorize } from './authorize.ts';
import { grantFile } from './files.ts';
import { type Grants, nextGrantFields, type Stamp } from './grants.ts';
import { covers, type Reader } from './scope.ts';

const RECENT_USES = 16;

/** The caller gets the credentials of `grant`. If there is a `change`, that is recorded first, and all is decided again. */
export type TokenOutcome = { ok: true; grant: Grant; change?: Grant } | Refusal;

/** `name` follows from the command's id, so a repeated command finds its token. */
export function decideToken(
  name: string,
  { id, ttlMs, ...terms }: TokenCommand,
  grants: Grants,
  stamp: Stamp,
  caller: Reader,
): TokenOutcome {
  const objection = authorize(caller, { kind: 'grant', grant: { name, role: 'token' } });
  if (objection) return refuse(objection);
  const known = grants.get(name);
  if (known) return known.join && !known.revoked ? { ok: true, grant: known } : refuse(tokenEnded(name));
  const grant: Grant = {
    name,
    role: 'token',
    revoked: false,
    ...nextGrantFields(undefined, stamp),
    command: id,
    expiresAt: new Date(Date.parse(stamp.at) + ttlMs).toISOString(),
    join: { ...terms, used: 0, recent: [] },
  };
  return { ok: true, grant, change: grant };
}

export interface JoinAttempt {
  token: string;
  host: string;
  /** A hash of the key that the joining machine keeps secret. */
  claim: string;
  /** Whether an agent has registered under the name, and has not been forgotten since. */
  isRegistered: boolean;
}

/** A revoked host may still have members, whose data a newcomer under its name would be given. */
function checkNameFree({ host, isRegistered }: JoinAttempt, grants: Grants): Reason | undefined {
  const known = grants.get(host);
  const isFree = !isRegistered && (!known || (known.role === 'host' && known.revoked && !known.held));
  if (!isFree || host === CONTROLLER_NAME) return hostNameTaken(host);
  const hosts = [...grants.values()].filter(({ role, revoked }) => role === 'host' && !revoked);
  return hosts.length < LIMITS.hosts ? undefined : tooManyHostGrants;
}

/** Trades a token for a host's grant. The use is counted first, so that a crash in between never gives one too many. */
export function decideJoin(attempt: JoinAttempt, grants: Grants, stamp: () => Stamp): TokenOutcome {
  const { token: name, host, claim } = attempt;
  const token = grants.get(name);
  const known = grants.get(host);
  const now = stamp();
  if (!token?.join || !token.expiresAt || token.revoked) return refuse(tokenEnded(name));
  if (hasExpired(token, Date.parse(now.at))) return refuse(tokenExpired(name, token.expiresAt));
  const { names, uses = Infinity, used, recent } = token.join;
  if (names && !names.some((pattern) => covers(pattern, host)))
    return refuse(tokenForOtherNames(name, host, names));
  if (known?.role === 'host' && !known.revoked && known.command === claim) return { ok: true, grant: known };

  // With the number in it, a host that has been revoked since cannot come back on its earlier use.
  const use = `${claim.slice(0, 16)}.${known?.number ?? 0}`;
  const isCounted = recent.includes(use);
  const objection = !isCounted && used >= uses ? tokenUsedUp(name, uses) : checkNameFree(attempt, grants);
  if (objection) return refuse(objection);
  const grant: Grant = {
    name: host,
    role: 'host',
    revoked: false,
    ...nextGrantFields(known, now),
    command: claim,
  };
  const counted: Grant = {
    ...token,
    number: token.number + 1,
    id: stamp().id,
    file: grantFile(token),
    join: { ...token.join, used: used + 1, recent: [...recent, use].slice(-RECENT_USES) },
  };
  return { ok: true, grant, change: isCounted ? grant : counted };
}
