import { hkdfSync, randomBytes } from 'node:crypto';
import { dirname } from 'node:path';
import { QuorateError } from '../contracts/errors.ts';
import { createFile, makeFolder, readText } from '../runtime/files.ts';

/** As many characters as 128 random bits take in hex. Every key rests on the secret, so a password will not do. */
const LEAST_CHARS = 32;

/** The one thing that a server must keep to itself. Every key and password of its own is derived from it. */
export class Secret {
  /** Tells one secret from another, and gives nothing away. */
  readonly id: string;
  readonly #text: string;

  constructor(text: string) {
    this.#text = text;
    this.id = this.derive('id').toString('hex', 0, 8);
  }

  /** 32 bytes for one purpose. The same words give the same bytes in every version: stored clusters rest on that. */
  derive(...purpose: string[]): Buffer {
    return Buffer.from(hkdfSync('sha256', this.#text, 'quorate v1', JSON.stringify(purpose), 32));
  }
}

/** The secret in a file, or undefined if there is no such file. Space around it does not count. */
export async function readSecret(path: string): Promise<Secret | undefined> {
  const text = (await readText(path))?.trim();
  if (text === undefined) return undefined;
  if (text.length >= LEAST_CHARS && /^[\x21-\x7e]+$/.test(text)) return new Secret(text);
  throw new QuorateError({
    code: 'file-unreadable',
    message: `${path} holds no secret: that is one line of at least ${LEAST_CHARS} ASCII characters, with no spaces`,
    hint: 'Put the right file back. A new server makes one by itself if the file does not exist.',
  });
}

/** As {@link readSecret}, but makes a secret where there is none. Servers that race for it get the same one. */
export async function openSecret(path: string): Promise<Secret> {
  for (;;) {
    const secret = await readSecret(path);
    if (secret) return secret;
    await makeFolder(dirname(path));
    await createFile(path, `${randomBytes(32).toString('hex')}\n`);
  }
}
