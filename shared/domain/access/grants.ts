import type { AccessCommand, AccessEvent, Caller, Grant } from '../../contracts/access.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import { CONTROLLER_NAME, LOG_VERSION } from '../../contracts/events.ts';
import {
  accessEnded,
  hasOtherRole,
  hostFileHeld,
  lastOperator,
  neverGranted,
  othersCredentials,
} from '../../reasons/access.ts';
import { heldForNewer } from './newer.ts';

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
const nextGrantFields = (known: Grant | undefined, stamp: Stamp) => ({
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
});

const activeOperators = (grants: Grants): Grant[] =>
  [...grants.values()].filter(({ role, revoked }) => role === 'operator' && !revoked);

/** Returns the grant that creates the first operator, if there is no operator. */
export function missingOperator(grants: Grants, stamp: Stamp): Grant | undefined {
  if (activeOperators(grants).length > 0) return undefined;
  const next = nextGrantFields(grants.get(FIRST_OPERATOR), stamp);
  return { name: FIRST_OPERATOR, role: 'operator', revoked: false, ...next };
}

/**
 * Whether a caller may fetch a grant's file. With another operator's credentials, a caller could choose the name that
 * its decisions record. The operator who granted them has already had them, but one who only readmitted them has not.
 */
const mayFetchFile = (caller: string, { role, name, by, file }: Grant): boolean =>
  role !== 'operator' || [name, CONTROLLER_NAME, ...(file ? [] : [by])].includes(caller);

/**
 * Refuses a revoked caller. The bus lets one in until it reloads, which may wait for a person or for a server that is
 * down.
 */
export function checkCaller({ role, name }: Caller, grants: Grants): Reason | undefined {
  const grant = grants.get(name);
  if (!grant || (!grant.revoked && grant.role === role)) return undefined;
  return accessEnded(role, name, grant.held ? 'held' : 'revoked');
}

/** Decides a grant or a revocation, and returns the grant that then applies. */
export function decideAccess(
  { verb, name, body }: AccessCommand,
  grants: Grants,
  stamp: Stamp,
): { ok: true; grant: Grant; changed: boolean } | Refusal {
  const known = grants.get(name);
  const next = { name, ...nextGrantFields(known, stamp), command: body.id };
  if (verb === 'revoke') {
    if (!known) return refuse(neverGranted(name));
    // A revoked grant that still names a file from before a loss is revoked again, or a later file would put it on
    // hold.
    if (known.revoked && !known.file && !known.held) return { ok: true, grant: known, changed: false };
    if (!known.revoked && known.role === 'operator' && activeOperators(grants).length === 1)
      return refuse(lastOperator(name));
    return { ok: true, grant: revokeGrant(known, stamp, body.id), changed: true };
  }
  if (name === CONTROLLER_NAME && body.role === 'operator') {
    return refuse({
      code: 'name-taken',
      message: 'in the log, "quorate" stands for what the controller does by itself',
      hint: 'Choose another name.',
    });
  }
  // A script that repeats a grant must not lift limits that a later release has set.
  const newer = known && !body.rotate && heldForNewer([known]);
  if (newer) return refuse(newer);
  if (known?.held && known.role === 'host' && !body.rotate) return refuse(hostFileHeld(name));
  if (known && !known.revoked) {
    if (known.role !== body.role) return refuse(hasOtherRole(name, known.role));
    const repeated = body.id !== undefined && body.id === known.command;
    if (!body.rotate || repeated)
      return mayFetchFile(stamp.by, known)
        ? { ok: true, grant: known, changed: false }
        : refuse(othersCredentials(known.name, known.by));
  }
  return { ok: true, grant: { ...next, role: body.role, revoked: false }, changed: true };
}
