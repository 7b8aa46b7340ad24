// A later release may limit a grant with a field or a role, or end it with an event, that this one does not know.

import { z } from 'zod';
import { Grant, Role } from './access.ts';
import { fitsButForWords, unknownFields } from './later.ts';
import { Count, Id, Timestamp } from './names.ts';
import { quote } from './parse.ts';

/** What can still be taken from a later release's word on a name. */
const Remains = z.object({
  id: Id,
  at: Timestamp,
  by: z.string().catch('unknown'),
  /** A role that is not known is stored as the one that may do least. It lets nobody in. */
  role: Role.catch('viewer'),
  number: Count.catch(0),
  series: z.array(Id).catch([]),
  held: z.unknown().optional(),
  file: z.unknown().optional(),
});

/**
 * The grant that stands in for a word on `name` that is not understood. It lets nobody in. `unknown` says what is not
 * understood, and `revokes` whether the word is a revocation all the same.
 */
export function standInFor(name: string, word: unknown, unknown: string, revokes: boolean): Grant {
  const { held, file, series, ...rest } = Remains.parse(word);
  // The next grant must not give out a file that the word may have ended, so a series begins here.
  const grant = { name, ...rest, revoked: true, series: [...new Set([...series, rest.id])] };
  // A revocation that can be readmitted may stand for a limited grant.
  return revokes && held === undefined && file === undefined ? grant : { ...grant, held: 'newer', unknown };
}

const WORDS = ['type', 'role', 'held'] as const;

/** What a schema does not understand in a word on a name, if anything. */
export function unknownIn(schema: z.ZodType, word: unknown): string | undefined {
  const result = schema.safeParse(word);
  if (result.success) return unknownFields(word, result.data);
  const fields = word as Record<string, unknown>;
  const faulty = result.error.issues.map(({ path }) => String(path[0]));
  if (faulty.includes('v')) return `format ${Number(fields.v)}`;
  const key = WORDS.find((it) => faulty.includes(it) && typeof fields[it] === 'string');
  return key ? `unknown ${key} ${quote(String(fields[key]))}` : `unreadable field ${quote(faulty[0] ?? '')}`;
}

/** A grant in a server's own list, which a later release may have written. */
export const StoredGrant = z.preprocess((word) => {
  if (!fitsButForWords(Grant, word)) return word;
  const unknown = unknownIn(Grant, word);
  return unknown ? standInFor(word.name, word, unknown, word.revoked) : word;
}, Grant);
