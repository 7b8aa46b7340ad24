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
