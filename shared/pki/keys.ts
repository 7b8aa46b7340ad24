import {
  createECDH,
  createHash,
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  type KeyObject,
} from 'node:crypto';

// The keys that Quorate makes are ECDSA on P-256, which every TLS library that talks to etcd or NATS accepts. They travel as PEM.

export type KeyPair = Record<'privateKey' | 'publicKey', string>;

const SPKI = { type: 'spki', format: 'pem' } as const;

export const newKeyPair = (): KeyPair =>
  generateKeyPairSync('ec', {
    namedCurve: 'P-256',
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
    publicKeyEncoding: SPKI,
  });

export const newKey = (): string => newKeyPair().privateKey;

export const publicKeyOf = (privateKey: string | KeyObject): string =>
  createPublicKey(privateKey).export(SPKI).toString();

/** The key that 32 secret bytes stand for. */
export function keyFrom(seed: Buffer): KeyObject {
  const scalar = Buffer.from(seed);
  // Without its top bit, any number is below the curve's order.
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

export const spkiOf = (publicKey: KeyObject): Buffer => publicKey.export({ type: 'spki', format: 'der' });

/** A member's key is vetted and then certified three times, and OpenSSL is slow to read one. */
let lastRead: { pem: string; key: KeyObject; spki: Buffer } | undefined;

/** A public key, as an object and in DER. It throws if the text is none. */
export function publicKeyIn(pem: string): { key: KeyObject; spki: Buffer } {
  if (lastRead?.pem === pem) return lastRead;
  const key = createPublicKey(pem);
  lastRead = { pem, key, spki: spkiOf(key) };
  return lastRead;
}

/** The start of a public key's SHA-256. Undefined if the text is no key, or one that is weak or that clients may lack. */
export function keyIdOf(publicKey: string): string | undefined {
  try {
    const { key, spki } = publicKeyIn(publicKey);
    const { namedCurve = '', modulusLength = 0 } = key.asymmetricKeyDetails ?? {};
    const fits =
      key.asymmetricKeyType === 'rsa'
        ? modulusLength >= 2048
        : ['prime256v1', 'secp384r1'].includes(namedCurve);
    return fits ? createHash('sha256').update(spki).digest('hex').slice(0, 16) : undefined;
  } catch {
    return undefined;
  }
}
