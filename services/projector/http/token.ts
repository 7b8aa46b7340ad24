import { createHash, createHmac, timingSafeEqual } from 'node:crypto';
import { errorMessage } from '../../../shared/contracts/errors.ts';
import { readText, replaceFile } from '../../../shared/runtime/files.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';

/** A valid token is too long to guess, and has only characters that a header can carry. */
export const TOKEN = /^[!-~]{16,512}$/;

const sha256 = (text: string): Buffer => createHash('sha256').update(text).digest();
export const isSame = (a: string, b: string): boolean => timingSafeEqual(sha256(a), sha256(b));

/** The secret that readers present. It also signs the session cookies. */
export class Token {
  readonly #text: string;

  constructor(text: string) {
    this.#text = text;
  }

  /** Returns the token in `file`, and generates it at the first start. This is for a server that was given none. */
  static async loadOrGenerate(file: string | undefined, { log, random }: Runtime): Promise<Token> {
    const fresh = Array.from({ length: 4 }, () => random.id()).join('');
    if (file === undefined) return new Token(fresh);
    try {
      const stored = (await readText(file))?.trim() ?? '';
      if (TOKEN.test(stored)) return new Token(stored);
      await replaceFile(file, `${fresh}\n`);
    } catch (error) {
      log.warn(`other users cannot sign in to the dashboard until the next start: ${errorMessage(error)}`);
    }
    return new Token(fresh);
  }

  is(offered: string): boolean {
    return isSame(offered, this.#text);
  }

  sign(text: string): string {
    return createHmac('sha256', this.#text).update(`quorate session ${text}`).digest('hex');
  }

  hasSigned(text: string, signature: string): boolean {
    return isSame(signature, this.sign(text));
  }
}
