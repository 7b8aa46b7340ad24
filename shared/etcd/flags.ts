// These functions read and write the values of etcd's flags, by the kinds in the table.

import { quote } from '../contracts/parse.ts';
import type { Settings } from '../contracts/settings.ts';
import { type Flag, type FlagKind, type FlagValue, findFlag } from './flag-table.ts';
import { parseGoBoolean, parseGoDurationNs, parseGoInteger } from './go-values.ts';

/** `parse` returns undefined for a text that etcd refuses, and `expected` completes the sentence "It is not …". */
const KINDS: Record<FlagKind, { parse(text: string): FlagValue | undefined; expected: string }> = {
  integer: {
    parse: parseGoInteger,
    expected: 'a whole number with no unit and no leading zero, such as 10000, 10_000 or 0x2710',
  },
  boolean: { parse: parseGoBoolean, expected: 'true or false' },
  duration: { parse: parseGoDurationNs, expected: 'a duration in ms, s, m or h, such as 500ms or 2h' },
  retention: {
    // A bare number is hours or revisions, depending on the mode. etcd reads it in base 10, with no underscores.
    parse: (text) => (/^\+?\d+$/.test(text) ? `${BigInt(text)}` : parseGoDurationNs(text)),
    expected: 'a whole number, or a duration in s, m or h, such as 24h',
  },
  text: { parse: (text) => text, expected: 'a text' },
  list: { parse: (text) => text, expected: 'a text' },
};

/** Returns the value that etcd reads from a text, or undefined if the text is not of the flag's kind. */
export const parseValue = ({ kind }: Flag, text: string): FlagValue | undefined => KINDS[kind].parse(text);

/** Says what is wrong with a value that etcd would refuse, or would read otherwise than its writer meant. */
export function checkValue(flag: Flag, text: string): string | undefined {
  const { kind, choices } = flag;
  if (choices)
    return choices.includes(text) ? undefined : `${quote(text)} is not one of ${choices.join(', ')}`;
  // etcd would read 010 as 8.
  const isOctal = kind === 'integer' && /^[+-]?0[\d_]/.test(text);
  const isValid = parseValue(flag, text) !== undefined && !isOctal;
  return isValid ? undefined : `${quote(text)} is not ${KINDS[kind].expected}`;
}

/** Says whether etcd reads the same value from two texts. Undefined stands for a flag that is not set. */
export function sameValue(name: string, a: string | undefined, b: string | undefined): boolean {
  if (a === b || a === undefined || b === undefined) return a === b;
  const flag = findFlag(name);
  // etcd refuses a plus sign on an unsigned number, so a change that adds or removes one must reach etcd.
  if (!flag || a.startsWith('+') !== b.startsWith('+')) return false;
  const value = parseValue(flag, a);
  return value !== undefined && value === parseValue(flag, b);
}

/** Makes a command line of flags. Each value is joined to its flag, so that none can be taken for a flag itself. */
export const formatFlags = (flags: Record<string, string | number | boolean | undefined>): string[] =>
  Object.entries(flags).map(([name, value]) => `--${name}=${value}`);

/** Reads a command line whose arguments are all of the form `--flag=value`. */
export const parseFlags = (args: string[]): Settings =>
  Object.fromEntries(args.map((arg) => /^-*([^=]*)=?(.*)$/s.exec(arg)?.slice(1) ?? []));
