import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import type { EncryptedLogin, HeldLogin, Login } from '../contracts/login.ts';
import type { Secret } from './secret.ts';

const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
/** Viewers read the log, so a password is padded to a multiple of this, which hides its length. */
const BLOCK_CHARS = 64;

/** The cluster's name is part of it because `adopt` takes a login on a host's word. */
const keyOf = (secret: Secret, cluster: string): Buffer => secret.derive('etcd login', cluster);

export function encryptLogin(secret: Secret, cluster: string, { user, password }: Login): EncryptedLogin {
  const id = createHmac('sha256', secret.derive('etcd login id', cluster))
    .update(JSON.stringify([user, password]))
    .digest('hex')
    .slice(0, 16);
  const text = JSON.stringify(password);
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, keyOf(secret, cluster), nonce).setAAD(Buffer.from(`${id} ${user}`));
  const body = [
    cipher.update(text.padEnd(Math.ceil(text.length / BLOCK_CHARS) * BLOCK_CHARS)),
    cipher.final(),
  ];
  const ciphertext = Buffer.concat([nonce, ...body, cipher.getAuthTag()]).toString('base64');
  return { id, user, secret: secret.id, ciphertext };
}

/** Undefined unless it was encrypted with this secret and for this cluster, and is unchanged. */
export function decryptLogin(
  secret: Secret,
  cluster: string,
  { id, user, ciphertext }: EncryptedLogin,
): HeldLogin | undefined {
  const bytes = Buffer.from(ciphertext, 'base64');
  try {
    const decipher = createDecipheriv(CIPHER, keyOf(secret, cluster), bytes.subarray(0, NONCE_BYTES), {
      authTagLength: TAG_BYTES,
    });
    decipher.setAAD(Buffer.from(`${id} ${user}`)).setAuthTag(bytes.subarray(-TAG_BYTES));
    const text = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
    return { id, user, password: JSON.parse(text.toString()) };
  } catch {
    return undefined;
  }
}
