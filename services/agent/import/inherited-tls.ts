// Works with the TLS files that a member had before its import.

import { createPrivateKey, X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { Address } from '../../../shared/contracts/address.ts';
import { TLS_FILE_FLAGS, type TlsFileFlag } from '../../../shared/contracts/import.ts';
import { quote } from '../../../shared/contracts/parse.ts';
import { PKI_LIMITS } from '../../../shared/contracts/pki.ts';
import type { FoundTls, SurveyRequest } from '../../../shared/contracts/survey.ts';
import { isIssuedBy, parseCertificates } from '../../../shared/pki/pem.ts';
import { caUnfit } from '../../../shared/reasons/import-survey.ts';
import type { Credentials } from '../etcd/credentials.ts';

/** The texts of a member's TLS files, by the flag that names each. */
export type InheritedPems = Partial<Record<TlsFileFlag, string>>;

export interface CertificateAndKey {
  cert: string;
  key: string;
}

const CLIENT_AUTH = '1.3.6.1.5.5.7.3.2';

const toPair = (cert: string | undefined, key: string | undefined): CertificateAndKey | undefined =>
  cert && key ? { cert, key } : undefined;

export const serverPair = (pems: InheritedPems) => toPair(pems['cert-file'], pems['key-file']);
export const peerPair = (pems: InheritedPems) => toPair(pems['peer-cert-file'], pems['peer-key-file']);

/** A renewal writes a certificate and its key one after the other, so they may not match for a moment. */
export function isMatchingPair({ cert, key }: CertificateAndKey): boolean {
  try {
    return new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}

const isSameKey = (a: X509Certificate, b: X509Certificate): boolean => a.publicKey.equals(b.publicKey);

const findIssuers = (chain: X509Certificate[], cas: X509Certificate[]): X509Certificate[] =>
  cas.filter((ca) => chain.some((it) => isSameKey(it, ca) || isIssuedBy(it, ca)));

/** Chooses the first of these certificates that the client port would accept from a client. */
export function chooseClientPair(
  candidates: (CertificateAndKey | undefined)[],
  pems: InheritedPems,
): CertificateAndKey | undefined {
  const trusted = parseCertificates(pems['trusted-ca-file'] ?? '');
  return [...candidates, serverPair(pems), peerPair(pems)].find((pair) => {
    const chain = pair && isMatchingPair(pair) ? parseCertificates(pair.cert) : [];
    return (chain[0]?.keyUsage?.includes(CLIENT_AUTH) ?? true) && findIssuers(chain, trusted).length > 0;
  });
}

/** Returns the contexts with which an agent dials members that serve their own certificates. */
export function buildInheritedCredentials(
  pems: InheritedPems,
  client: CertificateAndKey | undefined,
  trust = '',
): Credentials {
  const own = [
    pems['trusted-ca-file'],
    pems['peer-trusted-ca-file'],
    pems['cert-file'],
    pems['peer-cert-file'],
  ];
  const verifying = {
    ca: [trust, ...own].flatMap((pem) => parseCertificates(pem ?? '').map(String)),
    allowPartialTrustChain: true,
  };
  const serverFiles = { ...verifying, ...serverPair(pems) };
  return {
    peer: createSecureContext({ ...verifying, ...peerPair(pems) }),
    client: createSecureContext({ ...verifying, ...client }),
    server: createSecureContext(serverFiles),
    serverFiles,
  };
}

/** Returns when the first of the member's certificates, or of the CAs that have signed them, expires. */
export function findFirstExpiry(pems: InheritedPems): string | undefined {
  const chains = parseCertificates(`${pems['cert-file']}${pems['peer-cert-file']}`);
  const cas = findIssuers(
    chains,
    parseCertificates(`${pems['trusted-ca-file']}${pems['peer-trusted-ca-file']}`),
  );
  return [...chains, ...cas].map(({ validTo }) => new Date(validTo).toISOString()).sort()[0];
}

/** Returns the DNS names and IP addresses for which the member's certificates are valid. */
export function listNames(pems: InheritedPems): string[] {
  const altNames = [pems['cert-file'], pems['peer-cert-file']].map(
    (pem) => parseCertificates(pem ?? '')[0]?.subjectAltName,
  );
  const entries = [...altNames.join(', ').matchAll(/(?:^|, )(?:DNS|IP Address):([\w.:*-]+)(?=, |$)/g)];
  return [...new Set(entries.map(([, name = '']) => Address.safeParse(name).data ?? name))];
}

const oneLine = (name = ''): string => name.replaceAll('\n', ', ');

/** Returns why Quorate cannot issue a member's certificates from this CA without a change to its clients or its peers. */
function checkCa(pems: InheritedPems, chain: X509Certificate[]): string | undefined {
  const served = parseCertificates(pems['cert-file'] ?? '');
  const trusted = parseCertificates(pems['trusted-ca-file'] ?? '');
  if (!served[0]) return 'its client port has no TLS';
  // Clients may trust an intermediate CA alone, so the root above that would not do.
  if (!chain[0] || !isIssuedBy(served[0], chain[0]))
    return `the certificate of its client port comes from ${quote(oneLine(served[0].issuer))}, so its clients would not trust this CA`;
  if (trusted.length > 0 && findIssuers(chain, trusted).length === 0)
    return 'its client port does not accept certificates from this CA';
  if (pems['peer-cert-file'] && !pems['peer-trusted-ca-file']) return 'it has no peer-trusted-ca-file';
  const isTooLong = [pems['trusted-ca-file'], pems['peer-trusted-ca-file']].some(
    (pem = '') => parseCertificates(pem).join('').length > PKI_LIMITS.pemChars,
  );
  return isTooLong
    ? `a file of the CAs that it trusts has more than ${PKI_LIMITS.pemChars} characters`
    : undefined;
}

/** Describes the public part of a member's TLS files, which lie at `paths`. */
export function describeTls(
  host: string,
  pems: InheritedPems,
  paths: Record<string, string>,
  { ca, trustCa = '' }: SurveyRequest,
): FoundTls {
  const read = (flag: TlsFileFlag) => parseCertificates(pems[flag] ?? '');
  const supplied = parseCertificates(ca?.chain ?? '');
  const known = [
    ...supplied,
    ...parseCertificates(trustCa),
    ...read('trusted-ca-file'),
    ...read('peer-trusted-ca-file'),
  ];
  const why = ca && checkCa(pems, supplied);
  const shown = TLS_FILE_FLAGS.filter((flag) => !flag.endsWith('key-file')).flatMap((flag) => {
    const [first] = read(flag);
    return first ? [[paths[flag] ?? '', first] as const] : [];
  });
  return {
    clientTrust:
      ca && !why
        ? read('trusted-ca-file')
            .filter((it) => !supplied[0] || !isSameKey(it, supplied[0]))
            .map(String)
        : [],
    peerTrust: ca && !why ? read('peer-trusted-ca-file').map(String) : [],
    serverTrust: [read('cert-file'), read('peer-cert-file')].flatMap((chain) => {
      const issuers = findIssuers(chain, known);
      return (issuers.length > 0 ? issuers : chain).map(String);
    }),
    certificates: [...new Map(shown)].map(([path, { subject, issuer, validTo }]) => ({
      path,
      subject: oneLine(subject),
      issuer: oneLine(issuer),
      expiresAt: new Date(validTo).toISOString(),
    })),
    obstacles: why ? [caUnfit(host, why)] : [],
  };
}
