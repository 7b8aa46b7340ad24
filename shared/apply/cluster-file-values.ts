import { z } from 'zod';
import { durationOf } from '../contracts/duration.ts';
import { quote } from '../contracts/parse.ts';

// Values as people write them in a file. Each schema takes any scalar and reads its text, since an editor that
// checks the file sees 9054 as a number and "no" perhaps as false, where the reader hands over the source text.

const Scalar = z.union([z.string(), z.number(), z.boolean()]);

const expected = (what: string) => ({
  error: ({ input }: { input: unknown }) => {
    if (input === undefined) return `is missing: give ${what}`;
    if (input === null) return `has no value: give ${what}`;
    return `expected ${what}, not ${Array.isArray(input) ? 'a list' : 'keys and values'}`;
  },
});

/** Without the spaces around it, the invisible ones included. */
export const trimmed = (text: string): string => text.replace(/[\u200b-\u200f\u2060\ufeff]/g, '').trim();

/** The value, or undefined after passing its faults on to `context` at `path`. */
export function within<S extends z.ZodType>(
  schema: S,
  value: unknown,
  context: z.RefinementCtx,
  path: PropertyKey[],
): z.output<S> | undefined {
  const { data, error } = schema.safeParse(value);
  for (const { message } of error?.issues ?? []) context.addIssue({ code: 'custom', message, path });
  return data;
}

/** One value, as its trimmed text. `what` completes "give …", and `pattern` is the spelling that editors ask for. */
export const word = (what: string, pattern?: RegExp) =>
  z
    .union([z.string().meta({ pattern: pattern?.source }), z.number(), z.boolean()], expected(what))
    .transform((value) => trimmed(String(value)));

/** One value, which `read` turns into its meaning, or into undefined if it has none. */
const spelt = <T>(what: string, pattern: RegExp, read: (text: string) => T | undefined) =>
  word(what, pattern).transform((text, context) => {
    const value = read(text);
    if (value !== undefined) return value;
    context.addIssue(`${quote(text)} is not ${what}`);
    return z.NEVER;
  });

const isOff = (text: string): boolean => /^(off|false|no)$/i.test(text);

export const Switch = spelt('"on" or "off"', /^(on|off|true|false|yes|no)$/, (text) =>
  isOff(text) ? false : /^(on|true|yes)$/i.test(text) || undefined,
);

/** A leading zero means octal to some readers of YAML and nothing to others. */
const wholeNumberOf = (text: string) => (/^(0|[1-9]\d{0,14})(\.0+)?$/.test(text) ? Number(text) : undefined);

export const WholeNumber = spelt(
  'a whole number in plain digits, without a leading zero',
  /^\d+$/,
  wholeNumberOf,
);

export const PortOrOff = spelt('a port in plain digits, or "off"', /^(\d+|off)$/, (text) =>
  isOff(text) ? 0 : wholeNumberOf(text),
);

/** In milliseconds; `off` is 0. Any other bare number is refused, since it could mean seconds or milliseconds. */
export const Duration = spelt(
  'a duration with its unit, such as 30m, 6h or 90d',
  /^(off|0|\d.*[a-z])$/,
  (text) => (text === '0' || isOff(text) ? 0 : durationOf(text)),
);

/** Several values, each at most once: a list, or a text with commas or line breaks between them. Nothing is none. */
export const several = (what: string, item: z.ZodType<string>, most: number) =>
  z
    .union([z.array(word(what)), Scalar, z.null()], expected('a list, or a text with commas'))
    .transform((input, context) => {
      const texts = Array.isArray(input) ? input : [trimmed(String(input ?? ''))].filter(Boolean);
      const pieces = texts.flatMap((text, index) =>
        text
          .replace(/,$/, '')
          .split(/,\s*|\n/)
          .map((piece) => ({ piece: trimmed(piece), path: Array.isArray(input) ? [index] : [] })),
      );
      if (pieces.length > most) {
        context.addIssue(`${pieces.length} are over the limit of ${most}`);
        return z.NEVER;
      }
      const values: string[] = [];
      for (const { piece, path } of pieces) {
        const fault = (message: string) => context.addIssue({ code: 'custom', message, path });
        const value = /\s/.test(piece) ? undefined : within(item, piece, context, path);
        if (/\s/.test(piece)) fault(`${quote(piece)} has a space in it: put a comma between two`);
        else if (value !== undefined && values.includes(value)) fault(`${quote(value)} is named twice`);
        else if (value !== undefined) values.push(value);
      }
      return values;
    });
