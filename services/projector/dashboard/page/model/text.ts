/** Text with nothing left in it that is invisible, or that reorders the words around it. */
export const inert = (text: string): string =>
  text.replace(
    /[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\ufeff]/gu,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

/** All that the server says comes in through here, so no part of the page has to remember {@link inert}. */
export const parseInert = <T>(json: string): T =>
  JSON.parse(json, (_, value: unknown) => (typeof value === 'string' ? inert(value) : value));

export const sentence = (words: string): string => words.charAt(0).toUpperCase() + words.slice(1);

/** A verdict's summary, less the "prod is degraded:" that the page has just said. A host's name keeps its case. */
export const groundsOf = (summary: string): string =>
  summary
    .replace(/^\S+ is (?:in an unknown state|\w+)(?:: |, with |\.$)/, '')
    .replace(/^(?:it has|no agent|no quorum)/, sentence);

/** A hint, and the command that it ends in, if any. */
export function splitHint(hint: string): { words: string; command?: string } {
  const [, words, command] = /^(.*: )(quorate (?:(?!\. ).)*[^.])$/.exec(hint) ?? [];
  return words === undefined ? { words: hint } : { words, command };
}
