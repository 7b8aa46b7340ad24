import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import type { EncryptedLogin, HeldLogin, Login } from '../contracts/login.ts';
import type { Secret } from './secret.ts';

const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
/** A password is padded to a multiple of this many characters, so that readers of the log cannot tell its length. */
const BLOCK_CHARS = 64;

/** The key depends on the cluster's name, because `adopt` accepts the login that a host reports. */
const deriveLoginKey = (secret: Secret, cluster: string): Buffer => secret.derive('etcd login', cluster);

export function encryptLogin(secret: Secret, cluster: string, { user, password }: Login): EncryptedLogin {
  const id = createHmac('sha256', secret.derive('etcd login id', cluster))
    .update(JSON.stringify([user, password]))
    .digest('hex')
    .slice(0, 16);
  const text = JSON.stringify(password);
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, deriveLoginKey(secret, cluster), nonce).setAAD(
    Buffer.from(`${id} ${user}`),
  );
  const body = [
    cipher.update(text.padEnd(Math.ceil(text.length / BLOCK_CHARS) * BLOCK_CHARS)),
    cipher.final(),
  ];
  const ciphertext = Buffer.concat([nonce, ...body, cipher.getAuthTag()]).toString('base64');
  return { id, user, secret: secret.id, ciphertext };
}

/** Returns undefined unless the login was encrypted with this secret and for this cluster, and is unchanged. */
export function decryptLogin(
  secret: Secret,
  cluster: string,
  { id, user, ciphertext }: EncryptedLogin,
): HeldLogin | undefined {
  const bytes = Buffer.from(ciphertext, 'base64');
  try {
    const nonce = bytes.subarray(0, NONCE_BYTES);
    const key = deriveLoginKey(secret, cluster);
    const decipher = createDecipheriv(CIPHER, key, nonce, { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(`${id} ${user}`)).setAuthTag(bytes.subarray(-TAG_BYTES));
    const text = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
    return { id, user, password: JSON.parse(text.toString()) };
  } catch {
    return undefined;
  }
}
