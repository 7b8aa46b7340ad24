import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { TIMING } from '../contracts/timing.ts';

export interface Inspected {
  issuedAt: string;
  expiresAt: string;
  commonName: string | undefined;
  covers(address: string): boolean;
}

/** What a certificate says. Undefined unless all three are whole, the CA signed it, and it is for this key. */
export function inspect(certificate: string, ca: string, privateKey: string): Inspected | undefined {
  try {
    const leaf = new X509Certificate(certificate);
    if (!leaf.checkPrivateKey(createPrivateKey(privateKey))) return undefined;
    if (!leaf.verify(new X509Certificate(ca).publicKey)) return undefined;
    return {
      issuedAt: new Date(Date.parse(leaf.validFrom) + TIMING.backdatedMs).toISOString(),
      expiresAt: new Date(leaf.validTo).toISOString(),
      commonName: /^CN=(.*)$/m.exec(leaf.subject)?.[1],
      covers: (address) => (isIP(address) ? leaf.checkIP(address) : leaf.checkHost(address)) !== undefined,
    };
  } catch {
    // OpenSSL has many words for a file that is cut short or is something else, and all come to the same.
    return undefined;
  }
}

/** The cluster whose CA signed a certificate, or is that certificate. Undefined for any that Quorate did not make. */
export function clusterOf(certificate: string): string | undefined {
  try {
    return /^O=Quorate\nOU=(.*)$/m.exec(new X509Certificate(certificate).issuer)?.[1];
  } catch {
    return undefined;
  }
}
