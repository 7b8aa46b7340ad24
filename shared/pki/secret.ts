import { hkdfSync, randomBytes } from 'node:crypto';
import { dirname } from 'node:path';
import { QuorateError } from '../contracts/errors.ts';
import { createFile, makeFolder, readText } from '../runtime/files.ts';

/** 128 random bits take this many characters in hex. Every key depends on the secret, so a password is too weak. */
const MIN_CHARS = 32;

/** The server's secret. All of the server's keys and passwords are derived from it. */
export class Secret {
  /** The id tells one secret from another without revealing either. */
  readonly id: string;
  readonly #text: string;

  constructor(text: string) {
    this.#text = text;
    this.id = this.derive('id').toString('hex', 0, 8);
  }

  /**
   * Derives 32 bytes for one purpose. The purpose strings are a stored format: existing clusters depend on getting the
   * same bytes from every version.
   */
  derive(...purpose: string[]): Buffer {
    return Buffer.from(hkdfSync('sha256', this.#text, 'quorate v1', JSON.stringify(purpose), 32));
  }
}

/** Reads a secret, ignoring the whitespace around it. It returns undefined if the file does not exist. */
export async function readSecret(path: string): Promise<Secret | undefined> {
  const text = (await readText(path))?.trim();
  if (text === undefined) return undefined;
  if (text.length >= MIN_CHARS && /^[\x21-\x7e]+$/.test(text)) return new Secret(text);
  throw new QuorateError({
    code: 'file-unreadable',
    message: `${path} holds no secret: that is one line of at least ${MIN_CHARS} ASCII characters, with no spaces`,
    hint: 'Put the right file back. A new server makes one by itself if the file does not exist.',
  });
}

/** Reads a secret, and first creates it if the file does not exist. Servers that race to create it get the same one. */
export async function openSecret(path: string): Promise<Secret> {
  for (;;) {
    const secret = await readSecret(path);
    if (secret) return secret;
    await makeFolder(dirname(path));
    await createFile(path, `${randomBytes(32).toString('hex')}\n`);
  }
}
