import type { X509Certificate } from 'node:crypto';
import {
  createECDH,
  createHash,
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  type KeyObject,
} from 'node:crypto';

// Quorate makes ECDSA keys on P-256, which every TLS library that talks to etcd or NATS accepts. Keys are passed
// around as PEM text.

export type KeyPair = Record<'privateKey' | 'publicKey', string>;

const SPKI_PEM = { type: 'spki', format: 'pem' } as const;

export const newKeyPair = (): KeyPair =>
  generateKeyPairSync('ec', {
    namedCurve: 'P-256',
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
    publicKeyEncoding: SPKI_PEM,
  });

export const newKey = (): string => newKeyPair().privateKey;

export const derivePublicKey = (privateKey: string | KeyObject): string =>
  createPublicKey(privateKey).export(SPKI_PEM).toString();

/** Turns 32 secret bytes into a private key. The same bytes must give the same key in every version. */
export function deriveKey(seed: Buffer): KeyObject {
  const scalar = Buffer.from(seed);
  // Clearing the top bit keeps the number below the curve's order.
  scalar.writeUInt8(scalar.readUInt8(0) & 0x7f, 0);
  const curve = createECDH('prime256v1');
  curve.setPrivateKey(scalar);
  const point = curve.getPublicKey();
  const [d, x, y] = [scalar, point.subarray(1, 33), point.subarray(33)].map((it) => it.toString('base64url'));
  return createPrivateKey({ format: 'jwk', key: { kty: 'EC', crv: 'P-256', d, x, y } });
}

export function isPrivateKey(pem: string): boolean {
  try {
    return createPrivateKey(pem).type === 'private';
  } catch {
    return false;
  }
}

export const exportSpki = (publicKey: KeyObject): Buffer => publicKey.export({ type: 'spki', format: 'der' });

/** Returns the SHA-256 of a public key, in hex. */
export const hashPublicKey = (publicKey: KeyObject): string =>
  createHash('sha256').update(exportSpki(publicKey)).digest('hex');

/**
 * Returns the id that names a public key in the log. It returns undefined if the text is not a key, or if the key is
 * weak or of a kind that some clients cannot use.
 */
export function deriveKeyId(publicKey: string): string | undefined {
  try {
    const key = createPublicKey(publicKey);
    const { namedCurve = '', modulusLength = 0 } = key.asymmetricKeyDetails ?? {};
    const isAccepted =
      key.asymmetricKeyType === 'rsa'
        ? modulusLength >= 2048
        : ['prime256v1', 'secp384r1'].includes(namedCurve);
    return isAccepted ? hashPublicKey(key).slice(0, 16) : undefined;
  } catch {
    return undefined;
  }
}

/** Returns the id that names a supplied CA in the log. */
export const deriveCaId = ({ publicKey }: X509Certificate): string => hashPublicKey(publicKey).slice(0, 16);
