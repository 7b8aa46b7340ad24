import type { Reason } from '../contracts/errors.ts';
import { LIMITS } from '../contracts/limits.ts';
import { listSome } from '../runtime/words.ts';

const refused = (message: string, flags = ''): Reason => ({
  code: 'token-refused',
  message,
  hint: `An operator can make a new one: quorate access token${flags}`,
});

export const tokenUnreadable = (why: string): Reason => ({
  code: 'token-unreadable',
  message: `this is not a join token: ${why}`,
  hint: 'Copy all that "quorate access token" prints. It is one long word.',
});

export const tokenOfOtherKind = (kind: 'host' | 'server'): Reason =>
  kind === 'host'
    ? refused('this token is for a server, not for a host')
    : refused('this token is for a host, not for a server', ' --server --dir DIR');

export const tokenExpired = (name: string, expiresAt: string): Reason =>
  refused(`the token ${name} expired at ${expiresAt}`);

export const tokenEnded = (name: string): Reason =>
  refused(
    `the token ${name} has been revoked, or is from before a restore or a rotation of the server's secret`,
  );

export const UNTRUSTED_HINT =
  'The token was not sent. If the server\'s secret has been rotated since, make a new one with "quorate access token". Otherwise check the address, and the clocks of both machines.';

export const tokenUsedUp = (name: string, uses: number): Reason =>
  refused(`the token ${name} has let in the ${uses === 1 ? 'one host' : `${uses} hosts`} that it was for`);

export const tokenForOtherNames = (name: string, host: string, names: string[]): Reason => ({
  code: 'token-refused',
  message: `the token ${name} is only for ${listSome(names)}, and this host calls itself ${host}`,
  hint: 'Pass one of those names as --host.',
});

export const serverTokenEnded = (expiresAt: string | undefined): Reason =>
  refused(
    expiresAt ? `this token expired at ${expiresAt}` : "this token is not from the servers' present secret",
    ' --server --dir DIR',
  );

export const joinDuringRotation: Reason = {
  code: 'secret-rotation-waiting',
  message: 'no server can join while the secret is being rotated',
  hint: 'Copy the secret from a running server instead, or let the rotation end and make a new token.',
};

export const hostNameTaken = (host: string): Reason => ({
  code: 'name-taken',
  message: `the name ${host} is in use, and a token never takes a name over`,
  hint: `Pass another --host. If ${host} is a host that is gone for good, its name is free once an operator has run both "quorate access revoke ${host}" and "quorate hosts forget ${host}". To have this machine take its place, give it a file: quorate access grant ${host} --role host --rotate --out FILE`,
});

export const tooManyHostGrants: Reason = {
  code: 'too-many-hosts',
  message: `${LIMITS.hosts} hosts have access already`,
  hint: 'An operator can revoke those that are gone: quorate access revoke HOST',
};

export const tokenLeftBehind = (holder: string, name: string): Reason => ({
  code: 'granted-by-revoked',
  message: `${holder}, whose access was revoked, made the token ${name}`,
  hint: `End it: quorate access revoke ${name}`,
});
