// Reads grants that a later release wrote. Such a release may restrict a grant with a field or a role, or end it with
// an event, that this release does not know. Access fails closed, so such a grant admits nobody.

import * as z from 'zod';
import { Grant, Role } from './access.ts';
import { fitsExceptNewValues, unknownFields } from './later.ts';
import { Count, Id, Timestamp } from './names.ts';
import { quote } from './parse.ts';

/** The fields that can still be read from a later release's grant or access event. */
const ReadableFields = z.object({
  id: Id,
  at: Timestamp,
  by: z.string().catch('unknown'),
  /** An unknown role is stored as one that changes nothing. The grant still admits nobody. */
  role: Role.catch('viewer'),
  number: Count.catch(0),
  series: z.array(Id).catch([]),
  held: z.unknown().optional(),
  file: z.unknown().optional(),
});

/**
 * Returns a revoked grant that stands in for a record that is not understood. `unknown` says what is not understood,
 * and `revokes` says whether the record is known to be a revocation.
 */
export function placeholderGrant(name: string, record: unknown, unknown: string, revokes: boolean): Grant {
  const { held, file, series, ...rest } = ReadableFields.parse(record);
  // A new series starts here, so that the next grant cannot reissue a file that the record may have revoked.
  const grant = { name, ...rest, revoked: true, series: [...new Set([...series, rest.id])] };
  // A revocation with `held` or `file` can be readmitted and may hide a restricted grant, so it is held too.
  return revokes && held === undefined && file === undefined ? grant : { ...grant, held: 'newer', unknown };
}

const ENUM_FIELDS = ['type', 'role', 'held'] as const;

/** Describes what a schema does not understand in a grant or an access event, if anything. */
export function describeUnknown(schema: z.ZodType, record: unknown): string | undefined {
  const result = schema.safeParse(record);
  if (result.success) return unknownFields(record, result.data);
  const fields = record as Record<string, unknown>;
  const faulty = result.error.issues.map(({ path }) => String(path[0]));
  if (faulty.includes('v')) return `format ${Number(fields.v)}`;
  const key = ENUM_FIELDS.find((it) => faulty.includes(it) && typeof fields[it] === 'string');
  return key ? `unknown ${key} ${quote(String(fields[key]))}` : `unreadable field ${quote(faulty[0] ?? '')}`;
}

/** A grant in a server's grants file, which a later release may have written. */
export const StoredGrant = z.preprocess((record) => {
  if (!fitsExceptNewValues(Grant, record)) return record;
  const unknown = describeUnknown(Grant, record);
  return unknown ? placeholderGrant(record.name, record, unknown, record.revoked) : record;
}, Grant);
