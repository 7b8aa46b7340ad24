import type { Caller, Role } from '../contracts/access.ts';
import type { Reason } from '../contracts/errors.ts';
import type { GrantLimits } from '../contracts/grant-limits.ts';
import { LIMITS } from '../contracts/limits.ts';
import { listSome } from '../runtime/words.ts';

const MAY: Record<Role, string> = {
  host: 'A host may speak for itself, wait on the clusters in which it has a member, and read the snapshot that it is restoring.',
  viewer: 'A viewer may query, subscribe, replay and list snapshots.',
  operator: 'An operator may command, query, subscribe and replay. Only hosts and the server write events.',
  app: 'An app may get the certificate that bears its name, and read the endpoints of its clusters.',
  token: 'A token may only be traded for the credentials of a new host.',
};

/** Completes the words "a grant", as in "for a and b, until 2026-03-01T14:05:00.000Z". Empty if there are no limits. */
export const describeLimits = ({ clusters, expiresAt }: GrantLimits): string =>
  [...(clusters ? [`for ${listSome(clusters)}`] : []), ...(expiresAt ? [`until ${expiresAt}`] : [])].join(
    ', ',
  );

function explainRights(caller: Caller): string {
  const limits = describeLimits(caller);
  if (limits === '') return MAY[caller.role];
  const own = `This grant is only ${limits}: see "Limits" in docs/access.md.`;
  return caller.role === 'operator' ? own : `${MAY[caller.role]} ${own}`;
}

export const forbidden = (caller: Caller, what: string, advice = explainRights(caller)): Reason => ({
  code: 'forbidden',
  message: `the ${caller.role} ${caller.name} may not ${what}`,
  hint: `${advice} Nothing was changed.`,
});

export const grantUnread = (name: string): Reason => ({
  code: 'view-behind',
  message: `this server has not read the grant of ${name} yet`,
  hint: 'Nothing was changed. Ask again.',
});

const renewalHint = (role: string, name: string) =>
  `quorate access grant ${name} --role ${role} --ttl DURATION --out FILE`;

export const accessExpired = (role: string, name: string, expiresAt: string): Reason => ({
  code: 'credentials-refused',
  message: `the access of the ${role} ${name} expired at ${expiresAt}`,
  hint: `An operator can make a new file: ${renewalHint(role, name)}`,
});

export const expiredGrantNeedsTtl = (role: string, name: string, expiresAt: string): Reason => ({
  code: 'limits-differ',
  message: `the grant of ${name} expired at ${expiresAt}, and this command does not say how long a new one lasts`,
  hint: `To renew it: ${renewalHint(role, name)}. For a grant that never expires, revoke ${name} first.`,
});

export const limitsDiffer = (name: string, limits: GrantLimits): Reason => ({
  code: 'limits-differ',
  message: `${name} has access already, ${describeLimits(limits) || 'without limits'}`,
  hint: 'A file cannot change its limits. Pass --rotate for a new file, which ends the old one.',
});

export const appNeedsClusters = (name: string): Reason => ({
  code: 'invalid-request',
  message: `clusters: the app ${name} needs the clusters that it may use`,
  hint: 'Name them with --clusters. Nothing was changed.',
});

export const appNamedRoot: Reason = {
  code: 'name-taken',
  message: 'an app gets the certificate that bears its name, and "root" is the user that administers etcd',
  hint: 'Choose another name.',
};

export const firstOperatorUnlimited = (name: string): Reason => ({
  code: 'name-taken',
  message: `the name ${name} is the server's own way back in, so its grant can have no limits`,
  hint: 'Choose another name.',
});

export const tooManyGrants = (caller: Caller): Reason =>
  forbidden(
    caller,
    `grant another name, since its clusters have ${LIMITS.namesPerScope} already`,
    'Use a revoked name again, or ask an operator without limits.',
  );
