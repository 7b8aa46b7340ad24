const NAMES_SHOWN = 20;

/** Lists the names that exist, for a refusal of one that does not. */
export function listKnown(kind: string, names: string[]): string {
  if (names.length === 0) return `no ${kind} is known`;
  const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : '';
  return `known ${kind}s: ${names.toSorted().slice(0, NAMES_SHOWN).join(', ')}${more}`;
}
