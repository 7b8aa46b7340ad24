import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { FIRST_RELEASE_BACKDATED_MS } from '../contracts/capabilities.ts';
import { readIssueTime } from './serial.ts';

export interface Inspected {
  validFrom: string;
  issuedAt: string;
  expiresAt: string;
  commonName: string | undefined;
  covers(address: string): boolean;
}

function describe(leaf: X509Certificate): Inspected {
  const validFrom = new Date(leaf.validFrom);
  return {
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
 * Describes a certificate. It returns undefined unless all three texts are valid PEM, the CA has signed the
 * certificate, and the certificate belongs to the private key.
 */
export function inspect(certificate: string, ca: string, privateKey: string): Inspected | undefined {
  try {
    const leaf = new X509Certificate(certificate);
    const isValid =
      leaf.checkPrivateKey(createPrivateKey(privateKey)) && leaf.verify(new X509Certificate(ca).publicKey);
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

/** Returns the name of the cluster whose CA issued a certificate, or undefined if the CA is not one of Quorate's. */
export function readClusterName(certificate: string): string | undefined {
  try {
    return /^O=Quorate\nOU=(.*)$/m.exec(new X509Certificate(certificate).issuer)?.[1];
  } catch {
    return undefined;
  }
}
