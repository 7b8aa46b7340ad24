import { distance } from 'fastest-levenshtein';
import { quote } from '../contracts/parse.ts';
import { NESTED_KEYS } from './cluster-file.ts';
import { trimInvisible } from './cluster-file-values.ts';
import { duplicateKey, type Entry } from './document.ts';
import { isKnown } from './doubtful-settings.ts';
import { InvalidFile, PROBLEMS_SHOWN, type Problem, problem } from './problem.ts';

/** Normalises a key, so that `metricsPort`, `metrics-port` and `Metrics_Port` are the same. */
export const normalizeKey = (key: string): string =>
  trimInvisible(key)
    .toLowerCase()
    .replace(/[\s_-]/g, '');

/** These are words that people try, and whose spelling is not close to the key that they mean. */
const SYNONYMS = new Map(
  Object.entries({
    members: 'hosts',
    nodes: 'hosts',
    servers: 'hosts',
    cluster: 'name',
    flags: 'settings',
    config: 'settings',
    options: 'settings',
    backup: 'snapshots',
    backups: 'snapshots',
    autopilot: 'policy',
    replicas: 'size',
    interval: 'every',
    schedule: 'every',
    retention: 'keep',
    daily: 'keepDaily',
    version: 'v',
    apiversion: 'v',
  }),
);

export function nearestKey(key: string, valid: string[]): string | undefined {
  const written = normalizeKey(key).slice(0, 64);
  const meant = SYNONYMS.get(written);
  if (meant && valid.includes(meant)) return meant;
  // Shared letters break a tie in edit distance, so "hots" is nearer to "hosts" than to "tls".
  const letters = (word: string) => [...word].sort().join('');
  const score = (it: string) =>
    distance(written, normalizeKey(it)) + distance(letters(written), letters(normalizeKey(it)));
  return valid.toSorted((a, b) => score(a) - score(b))[0];
}

/** Returns the key under which this key would be valid. */
function findParentKey(key: string): string | undefined {
  for (const [parent, keys] of NESTED_KEYS)
    if (keys.some((it) => normalizeKey(it) === normalizeKey(key))) return parent;
  // Only flags with a hyphen count: "metrics" is a flag of etcd, but more likely means "metricsPort".
  return key.includes('-') && isKnown(key) ? 'settings' : undefined;
}

function unknownKey({ key, at }: Entry, where: string, valid: string[]): Problem {
  const unknown = `unknown key ${quote(key)} ${where}`;
  const parent = findParentKey(key);
  if (parent && valid.includes(parent))
    return problem(at, `${unknown}; it belongs under "${parent}"`, `Indent it below a line "${parent}:".`);
  return problem(
    at,
    `${unknown}; the nearest valid key is "${nearestKey(key, valid)}"`,
    `Correct it, or check its indentation. The keys here are: ${valid.join(', ')}.`,
  );
}

/** A key that begins with `x-` holds an anchor, or a note for another program. */
const isExtension = ({ key }: Entry): boolean => /^x-/i.test(key);

/**
 * Indexes a map's entries by the proper spelling of their keys, and throws for unknown or duplicate keys. `where`
 * completes the message "unknown key …".
 */
export function indexByKey(entries: Entry[], valid: string[], where: string): Map<string, Entry> {
  const found = new Map<string, Entry>();
  const problems: Problem[] = [];
  for (const entry of entries.filter((it) => !isExtension(it))) {
    const key = valid.find((it) => normalizeKey(it) === normalizeKey(entry.key));
    const first = key === undefined ? undefined : found.get(key);
    if (key === undefined) problems.push(unknownKey(entry, where, valid));
    else if (first) problems.push(duplicateKey(first, entry));
    else found.set(key, entry);
    if (problems.length === PROBLEMS_SHOWN) break;
  }
  if (problems.length > 0) throw new InvalidFile(...problems);
  return found;
}
