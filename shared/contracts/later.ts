// Reads messages from a later release, which may add fields, and add values to any enum: stages, states, event types.

import type { z } from 'zod';
import { type Parsed, parseJson, parseValue, quote } from './parse.ts';

/** Enum values are printed without escaping, so a new one must consist of harmless characters. */
const ENUM_VALUE = /^[a-z][a-z0-9.-]{0,63}$/;

const valueAt = (value: unknown, path: PropertyKey[]): unknown =>
  path.reduce((at, key) => (at as Record<PropertyKey, unknown> | null | undefined)?.[key], value);

function isNewEnumValue(issue: z.core.$ZodIssue, whole: unknown): boolean {
  const value = valueAt(whole, issue.path);
  if (issue.code === 'invalid_union' && issue.errors.length > 0)
    return issue.errors.some((branch) => branch.every((inner) => isNewEnumValue(inner, value)));
  // A union error with no branch errors means an unknown tag. A single allowed value is a constant, not an enum.
  const isEnum =
    issue.code === 'invalid_union' || (issue.code === 'invalid_value' && issue.values.length > 1);
  return isEnum && typeof value === 'string' && ENUM_VALUE.test(value);
}

/** Whether a value matches a schema, except for enum values that this release does not know. */
export const fitsExceptNewValues = <S extends z.ZodType>(schema: S, value: unknown): value is z.output<S> =>
  schema.safeParse(value).error?.issues.every((issue) => isNewEnumValue(issue, value)) ?? true;

/** Parses a server's answer and returns it as sent, with any new fields and values. `schema` must have no defaults. */
export function parseAnswer<S extends z.ZodType>(schema: S, text: string): Parsed<z.output<S>> {
  const json = parseJson(text, Infinity);
  if (!json.ok) return json;
  const { value } = json;
  return fitsExceptNewValues(schema, value) ? { ok: true, value } : parseValue(schema, value);
}

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null;

function findDroppedPaths(sent: unknown, read: unknown): string[] {
  if (!isRecord(sent) || !isRecord(read)) return [];
  return Object.keys(sent).flatMap((key) =>
    Object.hasOwn(read, key) ? findDroppedPaths(sent[key], read[key]).map((path) => `${key}.${path}`) : key,
  );
}

const FIELDS_SHOWN = 5;

/** Names the fields, at any depth, that a schema dropped when it parsed `sent`. Returns undefined if there are none. */
export function unknownFields(sent: unknown, read: unknown): string | undefined {
  const paths = findDroppedPaths(sent, read).slice(0, FIELDS_SHOWN);
  return paths.length > 0 ? `unknown field ${paths.map(quote).join(', ')}` : undefined;
}
