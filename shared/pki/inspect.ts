import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { FIRST_RELEASE_BACKDATED_MS } from '../contracts/capabilities.ts';
import { issuedAtOf } from './serial.ts';

export interface Inspected {
  validFrom: string;
  issuedAt: string;
  expiresAt: string;
  commonName: string | undefined;
  covers(address: string): boolean;
}

function factsOf(leaf: X509Certificate): Inspected {
  const validFrom = new Date(leaf.validFrom);
  return {
    validFrom: validFrom.toISOString(),
    issuedAt: (
      issuedAtOf(leaf.serialNumber) ?? new Date(validFrom.getTime() + FIRST_RELEASE_BACKDATED_MS)
    ).toISOString(),
    expiresAt: new Date(leaf.validTo).toISOString(),
    commonName: /^CN=(.*)$/m.exec(leaf.subject)?.[1],
    covers: (address) => (isIP(address) ? leaf.checkIP(address) : leaf.checkHost(address)) !== undefined,
  };
}

/** What some certificates say. Undefined unless all texts are whole, and each is signed by its CA and for this key. */
export function inspectAll(
  pairs: [certificate: string, ca: string][],
  privateKey: string,
): Inspected[] | undefined {
  try {
    const key = createPrivateKey(privateKey);
    const cas = new Map([...new Set(pairs.map(([, ca]) => ca))].map((ca) => [ca, new X509Certificate(ca)]));
    const sound = pairs.flatMap(([certificate, ca]) => {
      const [leaf, issuer] = [new X509Certificate(certificate), cas.get(ca)];
      return issuer && leaf.checkPrivateKey(key) && leaf.verify(issuer.publicKey) ? factsOf(leaf) : [];
    });
    return sound.length === pairs.length ? sound : undefined;
  } catch {
    // OpenSSL has many words for a file that is cut short or is something else, and all come to the same.
    return undefined;
  }
}

export const inspect = (certificate: string, ca: string, privateKey: string): Inspected | undefined =>
  inspectAll([[certificate, ca]], privateKey)?.[0];

/** The cluster whose CA signed a certificate, or is that certificate. Undefined for any that Quorate did not make. */
export function clusterOf(certificate: string): string | undefined {
  try {
    return /^O=Quorate\nOU=(.*)$/m.exec(new X509Certificate(certificate).issuer)?.[1];
  } catch {
    return undefined;
  }
}
