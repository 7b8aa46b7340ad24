import type { AccessCommand, AccessEvent, Grant } from '../../contracts/access.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import { LOG_VERSION } from '../../contracts/events.ts';
import { CONTROLLER } from '../decide/decision.ts';

/** The name of the operator that a server makes by itself, and whose file it keeps in its folder. */
export const FIRST_OPERATOR = 'operator';

export type Grants = ReadonlyMap<string, Grant>;
type Stamp = Pick<Grant, 'id' | 'at' | 'by'>;

export const grantOf = ({ v: _, type, ...grant }: AccessEvent): Grant => ({
  ...grant,
  revoked: type === 'access.revoked',
});

export const eventOf = ({ revoked, ...grant }: Grant): AccessEvent => ({
  v: LOG_VERSION,
  type: revoked ? 'access.revoked' : 'access.granted',
  ...grant,
});

/**
 * Of two words on one name the later stands, in whichever order they are heard, so a log and a file can each make
 * up for what the other has lost. Two can share a number only after such a loss, and then a revocation wins.
 */
export function supersedes(grant: Grant, known: Grant | undefined): boolean {
  if (!known || grant.number !== known.number) return grant.number > (known?.number ?? 0);
  return grant.revoked === known.revoked ? grant.id > known.id : grant.revoked;
}

const operatorsIn = (grants: Grants): Grant[] =>
  [...grants.values()].filter(({ role, revoked }) => role === 'operator' && !revoked);

/** The grant that an installation with no operator needs. */
export function missingOperator(grants: Grants, stamp: Stamp): Grant | undefined {
  if (operatorsIn(grants).length > 0) return undefined;
  const number = (grants.get(FIRST_OPERATOR)?.number ?? 0) + 1;
  return { name: FIRST_OPERATOR, role: 'operator', number, revoked: false, ...stamp };
}

/** With another operator's credentials, a caller could choose the name that its decisions record. Who granted them has had them. */
const mayHave = (caller: string, { role, name, by }: Grant): boolean =>
  role !== 'operator' || [name, by, CONTROLLER].includes(caller);

const notTheirs = ({ name, by }: Grant): Refusal =>
  refuse({
    code: 'forbidden',
    message: `the operator ${name} has access already, granted by ${by}, and no other operator may fetch those credentials`,
    hint: 'Pass --rotate to replace them, which is recorded and ends the old ones.',
  });

/** What a command on a name comes to: the grant that then stands, or a refusal. */
export function decideAccess(
  { verb, name, body }: AccessCommand,
  grants: Grants,
  stamp: Stamp,
): { ok: true; grant: Grant; changed: boolean } | Refusal {
  const known = grants.get(name);
  const next = { name, number: (known?.number ?? 0) + 1, ...stamp, command: body.id };
  if (verb === 'revoke') {
    if (!known) {
      return refuse({
        code: 'unknown-grant',
        message: `${name} was never granted access`,
        hint: 'Check the name with: quorate access list',
      });
    }
    if (known.revoked) return { ok: true, grant: known, changed: false };
    if (known.role === 'operator' && operatorsIn(grants).length === 1) {
      return refuse({
        code: 'last-operator',
        message: `${name} is the only operator`,
        hint: `Grant another first, or replace its credentials: quorate access grant ${name} --role operator --rotate --out FILE`,
      });
    }
    return { ok: true, grant: { ...next, role: known.role, revoked: true }, changed: true };
  }
  if (name === CONTROLLER && body.role === 'operator') {
    return refuse({
      code: 'name-taken',
      message: 'in the log, "quorate" stands for what the controller does by itself',
      hint: 'Choose another name.',
    });
  }
  if (known && !known.revoked) {
    if (known.role !== body.role) {
      return refuse({
        code: 'name-taken',
        message: `${name} has the role ${known.role}`,
        hint: `Choose another name, or first: quorate access revoke ${name}`,
      });
    }
    const repeated = body.id !== undefined && body.id === known.command;
    if (!body.rotate || repeated)
      return mayHave(stamp.by, known) ? { ok: true, grant: known, changed: false } : notTheirs(known);
  }
  return { ok: true, grant: { ...next, role: body.role, revoked: false }, changed: true };
}
