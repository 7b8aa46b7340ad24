// These functions read a configuration as etcd 3.4 to 3.7 do: from a file, or else from flags and variables.

import { parseAllDocuments, Scalar, visit } from 'yaml';
import { quote } from '../contracts/parse.ts';
import type { Settings } from '../contracts/settings.ts';
import { EXPERIMENTAL, FLAGS, type Flag, type FlagKind, findFlag } from './flag-table.ts';
import { parseGoInteger } from './go-values.ts';

type Variables = Record<string, string>;

/** etcd still accepts these flags of its earliest releases. They take no separate value, and do nothing. */
const OBSOLETE_FLAG =
  /^(cluster-(active-size|remove-delay|sync-interval)|config|force|max-(result-buffer|retry-attempts)|peer-(heartbeat-interval|election-timeout)|retry-interval|snapshot|vv?|test\..*)$/;

/** These flags set variables of the whole program, which a configuration file does not replace. */
const FLAG_BESIDE_FILE = /^raft-(read|write)-timeout$/;

/** Go's flag package knows which flags are booleans. For a flag that is not in the table, what follows it must tell. */
function takesValue(name: string, next: string): boolean {
  const flag = findFlag(name);
  if (flag) return flag.kind !== 'boolean';
  return name === 'config-file' || !(OBSOLETE_FLAG.test(name) || /^-(-|[a-z])/i.test(next));
}

/** Go stops at `--`, and at the first argument that is no flag. */
function parseArguments(args: string[]): { flags: Map<string, string>; rest: string[] } {
  const flags = new Map<string, string>();
  const rest = [...args];
  for (;;) {
    const [, name, joined] = /^--?([^-=][^=]*)(?:=(.*))?$/s.exec(rest[0] ?? '') ?? [];
    if (name === undefined) return { flags, rest: rest[0] === '--' ? rest.slice(1) : rest };
    rest.shift();
    const hasNext = joined === undefined && rest[0] !== undefined && takesValue(name, rest[0]);
    flags.set(name, (hasNext ? rest.shift() : joined) ?? 'true');
  }
}

/** Returns the path of the file that etcd reads its configuration from, if it has one. `args` lack the program. */
export const findConfigFile = (args: string[], env: Variables): string | undefined =>
  parseArguments(args).flags.get('config-file') || env.ETCD_CONFIG_FILE || undefined;

/** Resolves a scalar without quotes as Go's YAML library does. The schema for YAML 1.1 would take `e1` for a number. */
function resolveScalar(text: string): unknown {
  if (/^(|~|null|Null|NULL)$/.test(text)) return null;
  if (/^(y|Y|yes|Yes|YES|on|On|ON|true|True|TRUE)$/.test(text)) return true;
  if (/^(n|N|no|No|NO|off|Off|OFF|false|False|FALSE)$/.test(text)) return false;
  const digits = /^[-+\d]/.test(text) ? text.replaceAll('_', '') : text;
  const integer = parseGoInteger(digits);
  if (integer !== undefined) return integer;
  const float = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i.test(digits) ? Number(digits) : Number.NaN;
  if (!Number.isFinite(float)) return text;
  return Number.isInteger(float) ? BigInt(float) : float;
}

function parseYaml(file: Uint8Array): unknown {
  // The first byte of a byte order mark tells the two kinds of UTF-16 apart.
  const encoding = { 255: 'utf-16le', 254: 'utf-16be' }[file[0] ?? 0] ?? 'utf-8';
  const text = new TextDecoder(encoding, { fatal: true }).decode(file).replace(/\r\n?/g, '\n');
  // etcd reads the first document only, and lets a key be repeated.
  const [document] = parseAllDocuments(text, { schema: 'failsafe', merge: false, uniqueKeys: false });
  const [error] = document?.errors ?? [];
  // The further lines of the message show the file, which may hold a password.
  if (error) throw new Error(error.message.replace(/:?\n.*/s, ''));
  visit(document ?? null, {
    Scalar(role, node) {
      const isTyped = node.tag ? !node.tag.endsWith(':str') : node.type === Scalar.PLAIN;
      if (role !== 'key' && isTyped) node.value = resolveScalar(node.source ?? '');
    },
  });
  return document?.toJS({ mapAsMap: true }) ?? new Map();
}

/** In Go's library, the keys that `<<` merges in replace those that stand before it. */
function listEntries(block: unknown, what: string): [string, unknown][] {
  if (!(block instanceof Map)) throw new Error(`${what} is not made of keys and values`);
  const merge = (blocks: unknown[]) => blocks.reverse().flatMap((it) => listEntries(it, 'what << merges in'));
  return [...block].flatMap(([key, value]) => (key === '<<' ? merge([value].flat()) : [[`${key}`, value]]));
}

/** Lists a flag's keys in the file, each with the spelling of the flag that it stands for. */
function listKeys(name: string, flag: Flag): [key: string, name: string][] {
  const prefixed = `${EXPERIMENTAL}${name}`;
  if (flag.variable) return [];
  if (flag.gate || flag.removed?.spelled) return [[prefixed, prefixed]];
  const hasPrefixedKey = flag.stableSince !== undefined && !flag.configKeys;
  const keys = [
    ...(flag.configKeys ?? [name]),
    ...(flag.otherConfigKeys ?? []),
    ...(hasPrefixedKey ? (flag.experimentalConfigKeys ?? [prefixed]) : []),
  ];
  return keys.map((key) => [key, key.startsWith(EXPERIMENTAL) ? prefixed : name]);
}

/** The keys are in lower case, since etcd ignores case. A dot leads into a block. */
const KEYS = new Map(
  [...FLAGS].flatMap(([plain, flag]) =>
    listKeys(plain, flag).map(([key, name]) => [key.toLowerCase(), { name, flag }] as const),
  ),
);

const isBlock = (key: string): boolean => [...KEYS.keys()].some((it) => it.startsWith(`${key}.`));

/** etcd obeys these fields of Go, and no flag can stand for them. */
const FIELD_WITHOUT_FLAG = /^(client|peer)tlsinfo\.(insecureskipverify|servername|ciphersuites|emptycn)$/;

const EXPECTED: Record<FlagKind, string> = {
  integer: 'a whole number without quotes',
  boolean: 'true or false without quotes',
  duration: 'a whole number of nanoseconds',
  retention: 'a text in quotes, such as "1"',
  text: 'a text (a number, or a word such as off, needs quotes)',
  list: 'a list of texts',
};

const UNITS_NS = { h: 3_600_000_000_000n, m: 60_000_000_000n, s: 1_000_000_000n, ms: 1_000_000n };

function formatDuration(ns: bigint): string {
  const [unit, size] = Object.entries(UNITS_NS).find(([, it]) => ns % it === 0n) ?? ['ns', 1n];
  return ns === 0n ? '0s' : `${ns / size}${unit}`;
}

/** Returns a value of the file as its flag takes it, or undefined if etcd refuses a value of that type. */
function formatValue({ kind, zeroIsDefault }: Flag, value: unknown): string | undefined {
  if (value === 0n && zeroIsDefault) return '';
  switch (kind) {
    case 'integer':
      return typeof value === 'bigint' ? `${value}` : undefined;
    case 'duration':
      return typeof value === 'bigint' ? formatDuration(value) : undefined;
    case 'boolean':
      return typeof value === 'boolean' ? `${value}` : undefined;
    case 'retention':
    case 'text':
      return typeof value === 'string' ? value : undefined;
    case 'list': {
      // Some lists were single texts in earlier releases.
      const items = [value].flat().filter((item) => item !== null);
      return items.every((item) => typeof item === 'string') ? items.join() : undefined;
    }
  }
}

function readFile(file: Uint8Array, flags: Map<string, string>, ignored: string[]): void {
  const readBlock = (block: unknown, prefix: string): void => {
    // etcd sorts the keys on their way through JSON, so of two that differ only in case, the lower case wins.
    const entries = [...new Map(listEntries(block, prefix.slice(0, -1) || 'it'))];
    for (const [inner, value] of entries.sort(([a], [b]) => (a < b ? -1 : 1))) {
      if (value === null) continue;
      const path = `${prefix}${inner}`;
      const key = inner.includes('.') ? '' : path.toLowerCase();
      const known = KEYS.get(key);
      if (known) {
        // A bare `off` is false, which etcd refuses here only before 3.6. Since then it has no such key.
        const text = key === 'proxy' && value === false ? 'off' : formatValue(known.flag, value);
        if (text === undefined) throw new Error(`${path} is not ${EXPECTED[known.flag.kind]}`);
        if (text === '') flags.delete(known.name);
        else flags.set(known.name, text);
      } else if (isBlock(key)) readBlock(value, `${path}.`);
      else if (value && FIELD_WITHOUT_FLAG.test(key))
        throw new Error(`it sets ${path}, which no flag can set`);
      else ignored.push(`the key ${quote(path)} in the configuration file, since etcd does not use it`);
    }
  };
  try {
    readBlock(parseYaml(file), '');
  } catch (cause) {
    throw new Error(`the configuration file cannot be understood: ${(cause as Error).message}`, { cause });
  }
}

/**
 * Returns the flags in effect for a process with these arguments and variables, as `OldEtcd` describes them. `file` is
 * the content of the file that {@link findConfigFile} names. It throws if that file cannot be understood.
 *
 * It does not know etcd's version, so a variable or a key counts even if only another version has its flag.
 */
export function readConfiguration({
  args,
  env,
  file,
}: {
  args: string[];
  env: Variables;
  file?: Uint8Array;
}): {
  flags: Settings;
  fromVariables: string[];
  ignored: string[];
} {
  const { flags: given, rest } = parseArguments(args);
  const path = findConfigFile(args, env);
  const sinceFile = `since ${given.get('config-file') ? '--config-file is given' : 'ETCD_CONFIG_FILE is set'}`;
  const flags = new Map<string, string>();
  const fromVariables: string[] = [];
  const ignored = rest.length > 0 ? ['the arguments after the last flag'] : [];

  for (const [name, value] of given) {
    if (name === 'config-file') continue;
    if (OBSOLETE_FLAG.test(name)) ignored.push(`the flag --${name}, since etcd no longer uses it`);
    else if (path && !FLAG_BESIDE_FILE.test(name)) ignored.push(`the flag --${name}, ${sinceFile}`);
    else flags.set(name, value);
  }

  for (const variable of Object.keys(env).sort()) {
    const value = env[variable];
    if (!value || !variable.startsWith('ETCD_') || variable === 'ETCD_UNSUPPORTED_ARCH') continue;
    const name = variable.slice('ETCD_'.length).toLowerCase().replaceAll('_', '-');
    const isFlag = /^ETCD_[A-Z][A-Z\d_]*$/.test(variable) && name !== 'version' && !OBSOLETE_FLAG.test(name);
    if (variable === 'ETCD_CONFIG_FILE' && !given.get(name)) continue;
    if (!isFlag) ignored.push(`the variable ${variable}, since etcd does not use it`);
    else if (path) ignored.push(`the variable ${variable}, ${sinceFile}`);
    else if (given.has(name)) ignored.push(`the variable ${variable}, since --${name} is given`);
    else {
      flags.set(name, value);
      fromVariables.push(name);
    }
  }

  if (path) {
    if (!file) throw new Error(`the configuration file ${path} has not been read`);
    readFile(file, flags, ignored);
  }
  return { flags: Object.fromEntries(flags), fromVariables, ignored };
}
