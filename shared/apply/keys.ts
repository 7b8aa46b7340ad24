import { distance } from 'fastest-levenshtein';
import { quote } from '../contracts/parse.ts';
import { ScheduleKeys } from './cluster-file.ts';
import { trimmed } from './cluster-file-values.ts';
import { duplicateKey, type Entry } from './document.ts';
import { isKnown } from './doubtful-settings.ts';
import { InvalidFile, PROBLEMS_SHOWN, type Problem, problem } from './problem.ts';

/** `metricsPort`, `metrics-port` and `Metrics_Port` are one key. */
export const folded = (key: string): string =>
  trimmed(key)
    .toLowerCase()
    .replace(/[\s_-]/g, '');

/** Words that people try, and that the spelling does not lead from. */
const MEANT = new Map(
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
    interval: 'every',
    schedule: 'every',
    retention: 'keep',
    daily: 'keepDaily',
    version: 'v',
    apiversion: 'v',
  }),
);

export function nearestKey(key: string, valid: string[]): string | undefined {
  const written = folded(key).slice(0, 64);
  const meant = MEANT.get(written);
  if (meant && valid.includes(meant)) return meant;
  // Of two that are as far, the one that has more of the same letters: "hots" is nearer "hosts" than "tls".
  const letters = (word: string) => [...word].sort().join('');
  const farness = (it: string) =>
    distance(written, folded(it)) + distance(letters(written), letters(folded(it)));
  return valid.toSorted((a, b) => farness(a) - farness(b))[0];
}

/** The key under which this one would be valid. */
function parentOf(key: string): string | undefined {
  if (Object.keys(ScheduleKeys.shape).some((it) => folded(it) === folded(key))) return 'snapshots';
  // "metrics" is a flag of etcd, but is likelier to be meant for "metricsPort".
  return key.includes('-') && isKnown(key) ? 'settings' : undefined;
}

function unknownKey({ key, at }: Entry, where: string, valid: string[]): Problem {
  const unknown = `unknown key ${quote(key)} ${where}`;
  const parent = parentOf(key);
  if (parent && valid.includes(parent))
    return problem(at, `${unknown}; it belongs under "${parent}"`, `Indent it below a line "${parent}:".`);
  return problem(
    at,
    `${unknown}; the nearest valid key is "${nearestKey(key, valid)}"`,
    `Correct it, or check its indentation. The keys here are: ${valid.join(', ')}.`,
  );
}

/** Holds an anchor, or a note for another program. */
const isExtension = ({ key }: Entry): boolean => /^x-/i.test(key);

/** A map's entries under the proper spelling of their keys. `where` completes "unknown key … ". */
export function byKey(entries: Entry[], valid: string[], where: string): Map<string, Entry> {
  const found = new Map<string, Entry>();
  const problems: Problem[] = [];
  for (const entry of entries.filter((it) => !isExtension(it))) {
    const key = valid.find((it) => folded(it) === folded(entry.key));
    const first = key === undefined ? undefined : found.get(key);
    if (key === undefined) problems.push(unknownKey(entry, where, valid));
    else if (first) problems.push(duplicateKey(first, entry));
    else found.set(key, entry);
    if (problems.length === PROBLEMS_SHOWN) break;
  }
  if (problems.length > 0) throw new InvalidFile(...problems);
  return found;
}
