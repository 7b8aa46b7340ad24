// A token is one word, so that it survives a shell line, a unit file and YAML. It holds the bus's whole CA certificate,
// which lets the first connection be verified like any other. The checksum of its compression exposes a bad copy.

import { deflateSync, inflateSync } from 'node:zlib';
import { QuorateError } from '../contracts/errors.ts';
import { TokenContent } from '../contracts/join.ts';
import { LIMITS } from '../contracts/limits.ts';
import { parseBody } from '../contracts/parse.ts';
import { tokenUnreadable } from '../reasons/join.ts';

const PREFIX = 'quorate1_';

export const formatToken = (content: TokenContent): string =>
  `${PREFIX}${deflateSync(JSON.stringify(content)).toString('base64url')}`;

function inflate(text: string): string | undefined {
  try {
    return inflateSync(Buffer.from(text, 'base64url'), { maxOutputLength: LIMITS.requestBytes }).toString();
  } catch {
    return undefined;
  }
}

/** Ignores whitespace, since a long word is often wrapped on its way. No error quotes the text. */
export function parseToken(text: string): TokenContent {
  const word = text.replace(/\s/g, '');
  if (!word.startsWith(PREFIX)) throw new QuorateError(tokenUnreadable(`it does not begin with "${PREFIX}"`));
  const json = inflate(word.slice(PREFIX.length));
  const content = json === undefined ? undefined : parseBody(TokenContent, json);
  if (!content?.ok) throw new QuorateError(tokenUnreadable('it is cut short or altered'));
  return content.value;
}
