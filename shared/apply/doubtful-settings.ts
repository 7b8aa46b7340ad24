import { closest, distance } from 'fastest-levenshtein';
import type { Reason } from '../contracts/errors.ts';
import { LAST_KNOWN_MINOR, SETTABLE_FLAGS, stripExperimental } from '../etcd/flag-table.ts';
import { checkValue } from '../etcd/flags.ts';
import { minorVersion } from '../etcd/version.ts';

/** A name this many edits away from a known one is a typo. Swapping two letters counts as two edits. */
const TYPO_DISTANCE = 2;

const PASSED_ON = 'It is passed on all the same, for etcd to judge.';

export const isKnown = (name: string): boolean => SETTABLE_FLAGS.has(stripExperimental(name));

const isTypo = (written: string, known: string): boolean =>
  distance(written, known) <= Math.max(TYPO_DISTANCE, written.length / 6);

/** Unless the name is a typo, shared words count most: "quota-bytes" is nearer "quota-backend-bytes" than "auth-token". */
function findNearestFlag(written: string): string {
  const names = [...SETTABLE_FLAGS.keys()];
  const byLetters = closest(written, names);
  if (isTypo(written, byLetters)) return byLetters;
  const words = written.split('-');
  const countSharedWords = (name: string) => name.split('-').filter((word) => words.includes(word)).length;
  const most = Math.max(...names.map(countSharedWords));
  return closest(
    written,
    names.filter((name) => countSharedWords(name) === most),
  );
}

/**
 * Checks one setting of a cluster file. An unknown flag is an error, and so is a value of the wrong kind. The unknown
 * flag is only a warning if it is no typo, and one of the `versions` that the cluster could run is newer than the table.
 */
export function doubtAbout(
  cluster: string,
  name: string,
  value: string,
  versions: string[],
): Reason | undefined {
  const invalid = (message: string): Reason => ({
    code: 'invalid-file',
    message,
    hint: `Correct it. If your etcd does take this, set it once with "quorate restart ${cluster} --set" or "quorate form ${cluster} --set".`,
  });
  const plain = stripExperimental(name);
  const flag = SETTABLE_FLAGS.get(plain);
  if (flag) {
    const problem = checkValue(flag, value);
    return problem ? invalid(`settings.${name}: ${problem}`) : undefined;
  }
  const nearest = findNearestFlag(plain);
  const prefix = name.slice(0, name.length - plain.length);
  const message = `unknown setting "${name}"; the nearest valid key is "${prefix}${nearest}"`;
  return isTypo(plain, nearest) || versions.every((version) => minorVersion(version) <= LAST_KNOWN_MINOR)
    ? invalid(message)
    : { code: 'unknown-setting', message, hint: PASSED_ON };
}

/** Checks each `--set` in the same way, but only warns. That option is how users give etcd what Quorate does not know. */
export const doubtsAboutSet = (pairs: string[]): Reason[] =>
  pairs.flatMap((pair) => {
    const [, name, value] = /^-*([^=]+)=(.*)$/s.exec(pair) ?? [];
    const doubt = name && value !== undefined && doubtAbout('', name, value, []);
    return doubt ? { code: 'unknown-setting', message: doubt.message, hint: PASSED_ON } : [];
  });
