import { hkdfSync, randomBytes } from 'node:crypto';
import { dirname } from 'node:path';
import { QuorateError } from '../contracts/errors.ts';
import { createFile, makeFolder, readText } from '../runtime/files.ts';

/** 128 random bits take this many characters in hex. Every key depends on the secret, so a password is too weak. */
const MIN_CHARS = 32;

/**
 * The text of a secret that a rotation has made: its key, the ids of all the secrets before it and, until the rotation
 * has ended, the whole of the last one. One file thus holds all that is needed, and is replaced in one step.
 */
const ROTATED = /^(rotated\.[0-9a-f]{64})\.([0-9a-f-]+)(?:\.([\w-]+))?$/;

/** The server's secret. All of the server's keys and passwords are derived from it. */
export class Secret {
  /** The id tells one secret from another without revealing either. */
  readonly id: string;
  /** The ids of the secrets that this one has replaced, oldest first. */
  readonly ancestors: string[];
  /** The secret that a rotation is replacing with this one. */
  readonly retiring: Secret | undefined;
  readonly #text: string;
  readonly #key: string;

  constructor(text: string) {
    const [, key = text, ancestors, retiring] = ROTATED.exec(text) ?? [];
    this.#text = text;
    this.#key = key;
    this.id = this.derive('id').toString('hex', 0, 8);
    this.ancestors = ancestors?.split('-') ?? [];
    this.retiring = retiring ? new Secret(Buffer.from(retiring, 'base64url').toString()) : undefined;
  }

  /** Returns the text of the secret's file. */
  reveal(): string {
    return this.#text;
  }

  /** Returns a new secret, which is retiring this one. */
  successor(): Secret {
    const ancestors = [...this.ancestors, this.id].join('-');
    return new Secret(
      `rotated.${randomBytes(32).toString('hex')}.${ancestors}.${Buffer.from(this.#text).toString('base64url')}`,
    );
  }

  withoutRetiring(): Secret {
    return this.retiring ? new Secret(`${this.#key}.${this.ancestors.join('-')}`) : this;
  }

  /** Returns this secret or the retiring one, whichever has the id. */
  find(id: string): Secret | undefined {
    return [this, this.retiring].find((secret) => secret?.id === id);
  }

  /** Whether this is the secret with the id, or has replaced it. */
  succeeds(id: string): boolean {
    return this.id === id || this.ancestors.includes(id);
  }

  /**
   * Derives 32 bytes for one purpose. The purpose strings are a stored format: existing clusters depend on getting the
   * same bytes from every version.
   */
  derive(...purpose: string[]): Buffer {
    return Buffer.from(hkdfSync('sha256', this.#key, 'quorate v1', JSON.stringify(purpose), 32));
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
