import type { AccessCommand, AccessEvent, Caller, Grant } from '../../contracts/access.ts';
import { ROOT_USER } from '../../contracts/certificates.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import { CONTROLLER_NAME, LOG_VERSION } from '../../contracts/events.ts';
import { hasExpired, hasLimits, pickLimits } from '../../contracts/grant-limits.ts';
import { LIMITS } from '../../contracts/limits.ts';
import {
  hasOtherRole,
  hostFileHeld,
  lastOperator,
  neverGranted,
  othersCredentials,
} from '../../reasons/access.ts';
import {
  appNamedRoot,
  appNeedsClusters,
  expiredGrantNeedsTtl,
  firstOperatorUnlimited,
  limitsDiffer,
  tooManyGrants,
} from '../../reasons/rights.ts';
import { authorize } from './authorize.ts';
import { chooseLimits, hasAskedLimits } from './choose-limits.ts';
import { heldForNewer } from './newer.ts';
import type { Reader } from './scope.ts';
import { hasClustersWithin, isConfined } from './scope.ts';

/** The name of the operator that a server creates by itself, and whose file it keeps in its folder. */
export const FIRST_OPERATOR = 'operator';

export type Grants = ReadonlyMap<string, Grant>;
export type Stamp = Pick<Grant, 'id' | 'at' | 'by'>;

export const toGrant = ({ v: _, type, ...grant }: AccessEvent): Grant => ({
  ...grant,
  revoked: type === 'access.revoked',
});

export const toAccessEvent = ({ revoked, ...grant }: Grant): AccessEvent => ({
  v: LOG_VERSION,
  type: revoked ? 'access.revoked' : 'access.granted',
  ...grant,
});

/**
 * Whether `grant` replaces the known grant of its name. The higher number wins in whichever order they arrive, so the
 * log and the grants file can each make up for what the other has lost. Two grants share a number only after such a
 * loss, or if one comes from a later release. Then the one that is harder to undo wins.
 */
export function supersedes(grant: Grant, known: Grant | undefined): boolean {
  if (!known || grant.number !== known.number) return grant.number > (known?.number ?? 0);
  const lead = strictness(grant) - strictness(known);
  return lead === 0 ? grant.id > known.id : lead > 0;
}

function strictness({ revoked, held }: Grant): number {
  if (held) return held === 'newer' ? 2 : 1;
  return revoked ? 3 : 0;
}

/** A name that the server does not know may have had files in a lost history, so it begins a new series. */
export const nextGrantFields = (known: Grant | undefined, stamp: Stamp) => ({
  number: (known?.number ?? 0) + 1,
  ...stamp,
  ...(known ? known.series && { series: known.series } : { series: [stamp.id] }),
});

export const revokeGrant = (known: Grant, stamp: Stamp, command: string | undefined): Grant => ({
  name: known.name,
  role: known.role,
  revoked: true,
  ...nextGrantFields(known, stamp),
  command,
  ...pickLimits(known),
});

/** Whether a grant can do everything, and so can undo any mistake. The server always keeps one. */
export const isFullOperator = (grant: Grant): boolean =>
  grant.role === 'operator' && !grant.revoked && !hasLimits(grant);

const isLastOperator = (grant: Grant, grants: Grants): boolean =>
  isFullOperator(grant) && [...grants.values()].filter(isFullOperator).length === 1;

/** Returns the grant that creates the first operator, if there is no operator without limits. */
export function missingOperator(grants: Grants, stamp: Stamp): Grant | undefined {
  if ([...grants.values()].some(isFullOperator)) return undefined;
  const next = nextGrantFields(grants.get(FIRST_OPERATOR), stamp);
  return { name: FIRST_OPERATOR, role: 'operator', revoked: false, ...next };
}

/**
 * Whether a caller may fetch a grant's file. With another operator's credentials, a caller could choose the name that
 * its decisions record. The operator who granted them has already had them, but one who only readmitted them has not.
 */
const mayFetchFile = (caller: string, { role, name, by, file }: Grant): boolean =>
  role !== 'operator' || [name, CONTROLLER_NAME, ...(file ? [] : [by])].includes(caller);

type Outcome = { ok: true; grant: Grant; changed: boolean } | Refusal;
type GrantCommand = Extract<AccessCommand, { verb: 'grant' }>;

function decideRevoke({ name, body }: AccessCommand, grants: Grants, stamp: Stamp): Outcome {
  const known = grants.get(name);
  if (!known) return refuse(neverGranted(name));
  // A revoked grant that still names a file from before a loss is revoked again, or a later file would put it on hold.
  if (known.revoked && !known.file && !known.held) return { ok: true, grant: known, changed: false };
  if (isLastOperator(known, grants)) return refuse(lastOperator(name));
  return { ok: true, grant: revokeGrant(known, stamp, body.id), changed: true };
}

/** Returns why a new file must not be made. */
function checkNewGrant(grant: Grant, grants: Grants, caller: Reader): Reason | undefined {
  const { name, role, clusters, expiresAt } = grant;
  const known = grants.get(name);
  if (role === 'app' && !clusters) return appNeedsClusters(name);
  const objection = authorize(caller, { kind: 'grant', grant });
  if (objection) return objection;
  if (expiresAt && hasExpired(grant, Date.parse(grant.at)))
    return expiredGrantNeedsTtl(role, name, expiresAt);
  if (hasLimits(grant) && known && isLastOperator(known, grants)) return lastOperator(name);
  if (hasLimits(grant) && name === FIRST_OPERATOR) return firstOperatorUnlimited(name);
  if (known || !caller || !isConfined(caller)) return undefined;
  const names = [...grants.values()].filter((it) => hasClustersWithin(caller, it));
  return names.length < LIMITS.namesPerScope ? undefined : tooManyGrants(caller);
}

function decideGrant({ name, body }: GrantCommand, grants: Grants, stamp: Stamp, caller: Reader): Outcome {
  const known = grants.get(name);
  const nowMs = Date.parse(stamp.at);
  if (name === CONTROLLER_NAME && (body.role === 'operator' || body.role === 'app')) {
    return refuse({
      code: 'name-taken',
      message: 'in the log, "quorate" stands for what the controller does by itself',
      hint: 'Choose another name.',
    });
  }
  if (name === ROOT_USER && body.role === 'app') return refuse(appNamedRoot);
  // A script that repeats a grant must not lift limits that a later release has set.
  const newer = known && !body.rotate && heldForNewer([known]);
  if (newer) return refuse(newer);
  if (known?.held && known.role === 'host' && !body.rotate) return refuse(hostFileHeld(name));
  if (known && !known.revoked) {
    if (known.role !== body.role) return refuse(hasOtherRole(name, known.role));
    const repeated = body.id !== undefined && body.id === known.command;
    if (repeated || (!body.rotate && !hasExpired(known, nowMs))) {
      if (!mayFetchFile(stamp.by, known)) return refuse(othersCredentials(known.name, known.by));
      if (!repeated && !hasAskedLimits(body, known, nowMs)) return refuse(limitsDiffer(name, known));
      return { ok: true, grant: known, changed: false };
    }
  }
  const next = { name, ...nextGrantFields(known, stamp), command: body.id };
  const grant = { ...next, role: body.role, revoked: false, ...chooseLimits(body, known, caller, nowMs) };
  const objection = checkNewGrant(grant, grants, caller);
  return objection ? refuse(objection) : { ok: true, grant, changed: true };
}

/** Decides a grant or a revocation, and returns the grant that then applies. */
export function decideAccess(command: AccessCommand, grants: Grants, stamp: Stamp, caller?: Caller): Outcome {
  const known = grants.get(command.name);
  // A name that is not in the caller's list looks like one that was never granted.
  if (command.verb === 'revoke' && known && !hasClustersWithin(caller, known))
    return refuse(neverGranted(known.name));
  const objection = known && authorize(caller, { kind: 'grant', grant: known });
  if (objection) return refuse(objection);
  return command.verb === 'revoke'
    ? decideRevoke(command, grants, stamp)
    : decideGrant(command, grants, stamp, caller);
}
