import * as z from 'zod';
import { parseDuration } from '../contracts/duration.ts';
import { quote } from '../contracts/parse.ts';

// These schemas read values as people write them in a file. `apply` passes every scalar as text, but the schemas also
// accept numbers and booleans, because an editor that checks the file sees 9054 as a number and perhaps "no" as false.

const Scalar = z.union([z.string(), z.number(), z.boolean()]);

const expected = (what: string) => ({
  error: ({ input }: { input: unknown }) => {
    if (input === undefined) return `is missing: give ${what}`;
    if (input === null) return `has no value: give ${what}`;
    return `expected ${what}, not ${Array.isArray(input) ? 'a list' : 'keys and values'}`;
  },
});

/** Removes the spaces around a text, and invisible characters anywhere in it. */
export const trimInvisible = (text: string): string =>
  text.replace(/[\u200b-\u200f\u2060\ufeff]/g, '').trim();

/**
 * Parses a value inside a transform. If that fails, it adds the faults to `context` at `path` and returns undefined.
 */
export function parseNested<S extends z.ZodType>(
  schema: S,
  value: unknown,
  context: z.RefinementCtx,
  path: PropertyKey[],
): z.output<S> | undefined {
  const { data, error } = schema.safeParse(value);
  for (const { message } of error?.issues ?? []) context.addIssue({ code: 'custom', message, path });
  return data;
}

/**
 * Returns a schema for one scalar, as trimmed text. `what` completes the message "give …", and `pattern` is the
 * spelling that editors ask for.
 */
export const scalarText = (what: string, pattern?: RegExp) =>
  z
    .union([z.string().meta({ pattern: pattern?.source }), z.number(), z.boolean()], expected(what))
    .transform((value) => trimInvisible(String(value)));

/** Returns a schema for one scalar that `read` parses. `read` returns undefined for a text that is not valid. */
const parsedScalar = <T>(what: string, pattern: RegExp, read: (text: string) => T | undefined) =>
  scalarText(what, pattern).transform((text, context) => {
    const value = read(text);
    if (value !== undefined) return value;
    context.addIssue(`${quote(text)} is not ${what}`);
    return z.NEVER;
  });

const isOff = (text: string): boolean => /^(off|false|no)$/i.test(text);

export const Switch = parsedScalar('"on" or "off"', /^(on|off|true|false|yes|no)$/, (text) =>
  isOff(text) ? false : /^(on|true|yes)$/i.test(text) || undefined,
);

/** A leading zero is refused, because it means octal to some readers of YAML and nothing to others. */
const parseWholeNumber = (text: string) =>
  /^(0|[1-9]\d{0,14})(\.0+)?$/.test(text) ? Number(text) : undefined;

export const WholeNumber = parsedScalar(
  'a whole number in plain digits, without a leading zero',
  /^\d+$/,
  parseWholeNumber,
);

export const PortOrOff = parsedScalar('a port in plain digits, or "off"', /^(\d+|off)$/, (text) =>
  isOff(text) ? 0 : parseWholeNumber(text),
);

/**
 * A duration is read as milliseconds, and `off` is 0. Any other bare number is refused, since its unit is not clear.
 */
export const Duration = parsedScalar(
  'a duration with its unit, such as 30m, 6h or 90d',
  /^(off|0|\d.*[a-z])$/,
  (text) => (text === '0' || isOff(text) ? 0 : parseDuration(text)),
);

/** A wait is read as milliseconds, and `off` is 0. A wait of `0s` is refused, since it could mean "at once". */
export const WaitOrOff = parsedScalar(
  'a wait of 10s or more, such as 10m, or "off"',
  /^(off|\d.*[a-z])$/,
  (text) => (isOff(text) ? 0 : parseDuration(text) || undefined),
);

/**
 * Returns a schema for distinct values, given as a list or as a text with commas or line breaks. No value is an empty
 * list.
 */
export const distinctList = (what: string, item: z.ZodType<string>, most: number) =>
  z
    .union([z.array(scalarText(what)), Scalar, z.null()], expected('a list, or a text with commas'))
    .transform((input, context) => {
      const texts = Array.isArray(input) ? input : [trimInvisible(String(input ?? ''))].filter(Boolean);
      const pieces = texts.flatMap((text, index) =>
        text
          .replace(/,$/, '')
          .split(/,\s*|\n/)
          .map((piece) => ({ piece: trimInvisible(piece), path: Array.isArray(input) ? [index] : [] })),
      );
      if (pieces.length > most) {
        context.addIssue(`${pieces.length} are over the limit of ${most}`);
        return z.NEVER;
      }
      const values: string[] = [];
      for (const { piece, path } of pieces) {
        const fault = (message: string) => context.addIssue({ code: 'custom', message, path });
        const value = /\s/.test(piece) ? undefined : parseNested(item, piece, context, path);
        if (/\s/.test(piece)) fault(`${quote(piece)} has a space in it: put a comma between two`);
        else if (value !== undefined && values.includes(value)) fault(`${quote(value)} is named twice`);
        else if (value !== undefined) values.push(value);
      }
      return values;
    });
