import type { Reason } from '../../contracts/errors.ts';
import { listKnown } from '../../reasons/known-names.ts';

export const renewOrForgetHint = (cluster: string, name: string, key: string): string =>
  `Where its files are, run "quorate cert issue ${cluster} ${name} --out FOLDER". If it is no longer used: quorate cert forget ${cluster} ${name} --key ${key}`;

export const memberNotLogged = (cluster: string, host: string): Reason => ({
  code: 'not-a-member',
  message: `the event log has no such member of ${cluster} on ${host}`,
  hint: `If the log has lost it, "quorate doctor" says so. Otherwise it has been removed.`,
});

export const tooManyCertificates = (cluster: string, tracked: number): Reason => ({
  code: 'too-many-certificates',
  message: `${cluster} has ${tracked} applications' certificates, which is the limit`,
  hint: `Drop those that are no longer used: see "quorate cert list ${cluster}" and "quorate cert forget".`,
});

export const unknownCertificate = (
  cluster: string,
  name: string,
  key: string | undefined,
  names: string[],
): Reason => ({
  code: 'unknown-certificate',
  message: `${cluster} has no certificate of ${name}${key ? ` with the key ${key}` : ''} (${listKnown('name', names)})`,
  hint: `See: quorate cert list ${cluster}`,
});

export const tooManyValid = (cluster: string, name: string, valid: number): Reason => ({
  code: 'too-many-certificates',
  message: `${name} has ${valid} certificates for ${cluster} that have not expired, which is the limit`,
  hint: `Ask for shorter lifetimes, and renew only when due. To end them all now: quorate cert revoke ${cluster} ${name}`,
});

export const tlsOff = (cluster: string): Reason => ({
  code: 'tls-off',
  message: `${cluster} runs with TLS off, so it has no certificates`,
  hint: `Its endpoints are all that a client needs. To turn TLS on: quorate restart ${cluster} --tls on`,
});

export const wrongSecret = (cluster: string, needed: string, has: string): Reason => ({
  code: 'wrong-secret',
  message: `the CAs of ${cluster} come from the secret ${needed}, and the server that answered has the secret ${has}`,
  hint: `If the secret has been rotated since the backup that this log comes from, run "quorate adopt ${cluster}". Otherwise give every server the --secret-file that the cluster was formed under.`,
});

export const KEY_REVOKED: Reason = {
  code: 'key-revoked',
  message: 'a certificate for this key has been revoked, so the key gets no other',
  hint: 'Make a new key. "quorate cert issue" does that by itself.',
};

export const caTooOld = (cluster: string): Reason => ({
  code: 'ca-expired',
  message: `the CA of ${cluster} is at the end of its life by the server's clock, and signs no more certificates`,
  hint: `If that clock is right: quorate cert rotate-ca ${cluster} --force`,
});
