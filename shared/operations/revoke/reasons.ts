import type { Reason } from '../../contracts/errors.ts';
import { PKI_LIMITS } from '../../contracts/pki.ts';
import { BY_ITSELF, listSome } from '../../runtime/words.ts';

const rotateHint = (cluster: string): string => `quorate cert rotate-ca ${cluster}`;

export const revokedWithAccess = (names: string[]): Reason => ({
  code: 'access-revoked',
  message: `the certificates of ${listSome(names)} are revoked, since the access of the caller that holds them was`,
  hint: BY_ITSELF,
});

export const certificatesUnlisted = (cluster: string, whose: string, expiresAt: string): Reason => ({
  code: 'certificate-unlisted',
  message: `the log has no serial number for some certificates of ${whose} for ${cluster}, which may work until ${expiresAt}`,
  hint: `If you have the file, revoke it with --serial. Otherwise only a new CA ends them: ${rotateHint(cluster)}`,
});

export const revocationListFull = (cluster: string): Reason => ({
  code: 'revocation-list-full',
  message: `${cluster} would have more than ${PKI_LIMITS.revoked} revoked certificates that have not expired`,
  hint: `A new CA ends them all, and empties the list: ${rotateHint(cluster)}`,
});

export const ownRevocationList = (cluster: string, flag: string): Reason => ({
  code: 'revocation-unchecked',
  message: `${cluster} has the setting ${flag}, so its members read your revocation list there instead of Quorate's`,
  hint: `Revoke the certificate in that list, or drop the setting: quorate restart ${cluster} --unset ${flag}`,
});

export const peerCertificateKept = (cluster: string, host: string): Reason => ({
  code: 'peer-certificate-kept',
  host,
  message: `the peer certificate of ${host} is not revoked, since ${cluster} would have no quorum without that member`,
  hint: `It is revoked once the member has left: quorate replace ${cluster} ${host} NEW`,
});

export const certificateLeftBehind = (
  cluster: string,
  {
    name,
    by,
    holder,
    key,
    expiresAt,
  }: { name: string; by?: string; holder: string; key: string; expiresAt: string },
): Reason => ({
  code: 'certificate-left-behind',
  message: `${holder}, whose access was revoked, ${by === holder ? 'got' : `had the credentials with which ${by} got`} the certificate of ${name} for ${cluster}, which works until ${expiresAt}`,
  hint: `Give the application a certificate with a new key, and then: quorate cert revoke ${cluster} ${name} --key ${key}`,
});

export const caKeysExposed = (cluster: string, by: string): Reason => ({
  code: 'ca-keys-exposed',
  message: `${by}, whose access was revoked, has downloaded or supplied a CA key of ${cluster}, and can sign certificates for it`,
  hint: `Replace the CAs: ${rotateHint(cluster)}`,
});

export const snapshotDownloaded = (cluster: string, by: string): Reason => ({
  code: 'snapshot-downloaded',
  message: `${by}, whose access was revoked, has downloaded a snapshot of ${cluster}`,
  hint: 'Change the secrets that are stored in that cluster.',
});

export const memberOfRevokedHost = (cluster: string, host: string): Reason => ({
  code: 'host-revoked',
  host,
  message: `the access of ${host} was revoked, and it still has a member of ${cluster}, with all its data`,
  hint: `Replace it: quorate replace ${cluster} ${host} NEW`,
});

export const revocationUnchecked = (cluster: string, hosts: string[]): Reason => ({
  code: 'revocation-unchecked',
  message: `etcd on ${listSome(hosts)} was started by an earlier release, and still accepts the revoked certificates of ${cluster}`,
  hint: `Upgrade the agents, and then: quorate restart ${cluster}`,
});

export const revocationOwed = (cluster: string, name: string): Reason => ({
  code: 'revocation-owed',
  message: `the certificates of ${name} for ${cluster} have yet to be revoked`,
  hint: `A controller does that within a second. If this lasts, see "quorate status ${cluster}", or: ${rotateHint(cluster)}`,
});

export const credentialsLeftBehind = (holder: string, role: string, name: string): Reason => ({
  code: 'granted-by-revoked',
  message: `${holder}, whose access was revoked, granted or downloaded the credentials of the ${role} ${name}${role === 'host' ? ', or made the token that it joined with' : ''}`,
  hint: `End them with "quorate access revoke ${name}", or replace them: quorate access grant ${name} --role ${role} --rotate --out FILE`,
});

export const trustLeftBehind = (cluster: string, by: string): Reason => ({
  code: 'trust-left-behind',
  message: `${by}, whose access was revoked, chose the other CAs whose certificates ${cluster} accepts`,
  hint: `Give the CAs that you trust, or none: ${rotateHint(cluster)} --trust-ca FILE, or --no-trust-ca`,
});
