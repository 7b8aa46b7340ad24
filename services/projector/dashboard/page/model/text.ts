/** Escapes the characters that are invisible, or that reorder the text around them. */
export const escapeInvisible = (text: string): string =>
  text.replace(
    /[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\ufeff]/gu,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

/** Parses JSON and escapes its strings. All server data passes here, so no other code needs {@link escapeInvisible}. */
export const parseEscaped = <T>(json: string): T =>
  JSON.parse(json, (_, value: unknown) => (typeof value === 'string' ? escapeInvisible(value) : value));

export const capitalise = (words: string): string => words.charAt(0).toUpperCase() + words.slice(1);

/**
 * Removes a summary's opening, such as "prod is degraded:", which the page already shows. Host names keep their case.
 */
export const trimSummary = (summary: string): string =>
  summary
    .replace(/^\S+ is (?:in an unknown state|\w+)(?:: |, with |\.$)/, '')
    .replace(/^(?:it has|no agent|no quorum)/, capitalise);

/** Splits a hint into its words and the command at its end, if it has one. */
export function splitHint(hint: string): { words: string; command?: string } {
  const [, words, command] = /^(.*: )(quorate (?:(?!\. ).)*[^.])$/.exec(hint) ?? [];
  return words === undefined ? { words: hint } : { words, command };
}
