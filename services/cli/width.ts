import { stripVTControlCharacters } from 'node:util';
import { eastAsianWidth } from 'get-east-asian-width';

function columnsOf(grapheme: string): number {
  if (/^[\p{Default_Ignorable_Code_Point}\p{Mark}\p{Cc}]/u.test(grapheme)) return 0;
  return /\p{Emoji_Presentation}|\ufe0f/u.test(grapheme) ? 2 : eastAsianWidth(grapheme.codePointAt(0) ?? 0);
}

/**
 * How many columns of a terminal a text takes, coloured or not. Only text that is not ASCII needs a segmenter, which
 * takes over 10 ms to make. `string-width` makes one as it loads.
 */
export function widthOf(text: string): number {
  const plain = stripVTControlCharacters(text);
  if (/^[ -~]*$/.test(plain)) return plain.length;
  return [...new Intl.Segmenter().segment(plain)].reduce((sum, { segment }) => sum + columnsOf(segment), 0);
}
