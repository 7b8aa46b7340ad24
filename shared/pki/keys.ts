import { createECDH, createPrivateKey, createPublicKey, generateKeyPairSync } from 'node:crypto';

// All keys are ECDSA on P-256, which every TLS library that talks to etcd or NATS accepts. They travel as PEM.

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
