import { createECDH, createHash, createPrivateKey, createPublicKey, generateKeyPairSync } from 'node:crypto';

// The keys that Quorate makes are ECDSA on P-256, which every TLS library that talks to etcd or NATS accepts. They travel as PEM.

const PKCS8 = { type: 'pkcs8', format: 'pem' } as const;

export const newKey = (): string =>
  generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export(PKCS8).toString();

export const publicKeyOf = (privateKey: string): string =>
  createPublicKey(privateKey).export({ type: 'spki', format: 'pem' }).toString();

/** The key that 32 secret bytes stand for. */
export function keyFrom(seed: Buffer): string {
  const scalar = Buffer.from(seed);
  // Without its top bit, any number is below the curve's order.
  scalar.writeUInt8(scalar.readUInt8(0) & 0x7f, 0);
  const curve = createECDH('prime256v1');
  curve.setPrivateKey(scalar);
  const point = curve.getPublicKey();
  const [d, x, y] = [scalar, point.subarray(1, 33), point.subarray(33)].map((it) => it.toString('base64url'));
  return createPrivateKey({ format: 'jwk', key: { kty: 'EC', crv: 'P-256', d, x, y } })
    .export(PKCS8)
    .toString();
}

export function isPrivateKey(pem: string): boolean {
  try {
    return createPrivateKey(pem).type === 'private';
  } catch {
    return false;
  }
}

/** The start of a public key's SHA-256. Undefined if the text is no key, or one that is weak or that clients may lack. */
export function keyIdOf(publicKey: string): string | undefined {
  try {
    const key = createPublicKey(publicKey);
    const { namedCurve = '', modulusLength = 0 } = key.asymmetricKeyDetails ?? {};
    const fits =
      key.asymmetricKeyType === 'rsa'
        ? modulusLength >= 2048
        : ['prime256v1', 'secp384r1'].includes(namedCurve);
    if (!fits) return undefined;
    return createHash('sha256')
      .update(key.export({ type: 'spki', format: 'der' }))
      .digest('hex')
      .slice(0, 16);
  } catch {
    return undefined;
  }
}
