// This file encrypts and decrypts in the format of the `age` tool.

import { buffer } from 'node:stream/consumers';
import { ReadableStream } from 'node:stream/web';
import { bech32 } from '@scure/base';
import { Decrypter, Encrypter, identityToRecipient } from 'age-encryption';
import { errorMessage, QuorateError } from '../../../../../shared/contracts/errors.ts';
import type { Secret } from '../../../../../shared/pki/secret.ts';
import { keyUnreadable, objectUnreadable } from '../../../../../shared/reasons/bucket.ts';
import { readText } from '../../../../../shared/runtime/files.ts';

export const deriveIdentity = (secret: Secret): string =>
  bech32.encodeFromBytes('age-secret-key-', secret.derive('backup key')).toUpperCase();

/** Throws if a recipient is not valid. */
export function createEncrypter(recipients: string[]): Encrypter {
  const encrypter = new Encrypter();
  for (const recipient of recipients) encrypter.addRecipient(recipient);
  return encrypter;
}

export function createDecrypter(identities: string[]): Decrypter {
  const decrypter = new Decrypter();
  for (const identity of identities) decrypter.addIdentity(identity);
  return decrypter;
}

/** Returns the encrypted stream, and its length. */
export async function encryptStream(encrypter: Encrypter, content: AsyncIterable<Uint8Array>, bytes: number) {
  const stream = await encrypter.encrypt(ReadableStream.from(content));
  return { stream, bytes: stream.size(bytes) };
}

/** `what` names the object in the error that is thrown if it is damaged, or is for other keys. */
export async function* decryptStream(
  decrypter: Decrypter,
  content: AsyncIterable<Uint8Array>,
  what: string,
): AsyncIterable<Uint8Array> {
  try {
    yield* await decrypter.decrypt(ReadableStream.from(content));
  } catch (error) {
    throw error instanceof QuorateError
      ? error
      : new QuorateError(objectUnreadable(what, errorMessage(error)));
  }
}

export const decryptWhole = (...args: Parameters<typeof decryptStream>): Promise<Buffer> =>
  buffer(decryptStream(...args));

/** Reads a file as `age-keygen` writes it, with the recipient of each key. Returns undefined if it does not exist. */
export async function readKeyFile(
  path: string,
): Promise<{ identities: string[]; recipients: string[] } | undefined> {
  // No message quotes the file or its path, since either may be the key itself.
  const text = await readText(path).catch((error) =>
    Promise.reject(new QuorateError(keyUnreadable(`cannot be read (${error.code})`))),
  );
  if (text === undefined) return undefined;
  const identities = text
    .split(/[\r\n]/)
    .map((line) => line.trim())
    .filter((line) => line !== '' && !line.startsWith('#'));
  const recipients = await Promise.all(identities.map(identityToRecipient)).catch(() => []);
  if (recipients.length > 0) return { identities, recipients };
  throw new QuorateError(
    keyUnreadable(identities.length > 0 ? 'has a line that is no private key of age' : 'holds no key'),
  );
}
