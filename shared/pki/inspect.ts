import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { FIRST_RELEASE_BACKDATED_MS } from '../contracts/capabilities.ts';
import { deriveCaId } from './keys.ts';
import { isIssuedBy, parseCertificates } from './pem.ts';
import { readIssueTime } from './serial.ts';

export interface Inspected {
  serial: string;
  validFrom: string;
  issuedAt: string;
  expiresAt: string;
  commonName: string | undefined;
  covers(address: string): boolean;
}

function describe(leaf: X509Certificate): Inspected {
  const validFrom = new Date(leaf.validFrom);
  return {
    serial: leaf.serialNumber.toLowerCase(),
    validFrom: validFrom.toISOString(),
    issuedAt: (
      readIssueTime(leaf.serialNumber) ?? new Date(validFrom.getTime() + FIRST_RELEASE_BACKDATED_MS)
    ).toISOString(),
    expiresAt: new Date(leaf.validTo).toISOString(),
    commonName: /^CN=(.*)$/m.exec(leaf.subject)?.[1],
    covers: (address) => (isIP(address) ? leaf.checkIP(address) : leaf.checkHost(address)) !== undefined,
  };
}

/**
 * Describes a certificate. It returns undefined unless all three texts are valid PEM, one of the CAs has signed
 * the certificate, and the certificate belongs to the private key.
 */
export function inspect(certificate: string, ca: string, privateKey: string): Inspected | undefined {
  try {
    const leaf = new X509Certificate(certificate);
    const isValid =
      leaf.checkPrivateKey(createPrivateKey(privateKey)) &&
      parseCertificates(ca).some((it) => isIssuedBy(leaf, it));
    return isValid ? describe(leaf) : undefined;
  } catch {
    // OpenSSL has many errors for a text that is truncated or is not PEM, and callers treat them all alike.
    return undefined;
  }
}

/** Describes several certificates of one key. It returns undefined if {@link inspect} does so for any of them. */
export function inspectAll(
  pairs: [certificate: string, ca: string][],
  privateKey: string,
): Inspected[] | undefined {
  const valid = pairs.flatMap(([certificate, ca]) => inspect(certificate, ca, privateKey) ?? []);
  return valid.length === pairs.length ? valid : undefined;
}

/** The organisation in a certificate that a supplied CA has signed for a cluster. */
export const organisationOf = (cluster: string): string => `Quorate ${cluster}`;

/** Returns the name of the cluster for which Quorate has issued a certificate, or undefined if it has not. */
export function readClusterName(certificate: string): string | undefined {
  try {
    const { issuer, subject } = new X509Certificate(certificate);
    return (/^O=Quorate (.*)$/m.exec(subject) ?? /^O=Quorate\nOU=(.*)$/m.exec(issuer))?.[1];
  } catch {
    return undefined;
  }
}

/** Names the CAs in a PEM text by key and expiry. A derived CA's text differs each time that a server derives it. */
export function listCas(pem: string): { id: string; expiresAt: string }[] {
  try {
    return parseCertificates(pem).map((it) => ({ id: deriveCaId(it), expiresAt: it.validTo }));
  } catch {
    return [];
  }
}
