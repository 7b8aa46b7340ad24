import { createHmac } from 'node:crypto';
import type { EncryptedLogin, HeldLogin, Login } from '../contracts/login.ts';
import { decrypt, encrypt } from './cipher.ts';
import type { Secret } from './secret.ts';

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
  const padded = text.padEnd(Math.ceil(text.length / BLOCK_CHARS) * BLOCK_CHARS);
  const ciphertext = encrypt(deriveLoginKey(secret, cluster), `${id} ${user}`, padded);
  return { id, user, secret: secret.id, ciphertext };
}

/** Returns undefined unless the login was encrypted with this secret and for this cluster, and is unchanged. */
export function decryptLogin(
  secret: Secret,
  cluster: string,
  { id, user, ciphertext }: EncryptedLogin,
): HeldLogin | undefined {
  const text = decrypt(deriveLoginKey(secret, cluster), `${id} ${user}`, ciphertext);
  return text === undefined ? undefined : { id, user, password: JSON.parse(text) };
}
