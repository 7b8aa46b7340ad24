import { closest, distance } from 'fastest-levenshtein';
import type { Reason } from '../contracts/errors.ts';
import { quote } from '../contracts/parse.ts';
import { minorOf } from '../contracts/settings.ts';
import { ETCD_FLAGS, LAST_KNOWN_MINOR } from '../etcd/flags.ts';

/** A swap of two letters counts as two. */
const SLIP = 2;

const PASSED_ON = 'It is passed on all the same, for etcd to judge.';

const bareOf = (flag: string): string => flag.replace(/^experimental-/, '');

export const isKnown = (flag: string): boolean => ETCD_FLAGS.has(bareOf(flag));

const isSlipFor = (known: string, written: string): boolean =>
  distance(written, known) <= Math.max(SLIP, written.length / 6);

/** Past a slip, words count for more than letters: "quota-bytes" is nearer "quota-backend-bytes" than "auth-token". */
function nearestFlag(written: string): string {
  const flags = [...ETCD_FLAGS.keys()];
  const byLetters = closest(written, flags);
  if (isSlipFor(byLetters, written)) return byLetters;
  const words = written.split('-');
  const shared = (flag: string) => flag.split('-').filter((word) => words.includes(word)).length;
  const most = Math.max(...flags.map(shared));
  return closest(
    written,
    flags.filter((flag) => shared(flag) === most),
  );
}

/**
 * An unknown flag is a slip, and so is a known one's value of the wrong kind. It deserves only a warning if it is not
 * nearly a known one, and one of the `versions` that the cluster could run is too new for its flags to be known.
 */
export function doubtAbout(
  cluster: string,
  flag: string,
  value: string,
  versions: string[],
): Reason | undefined {
  const slip = (message: string): Reason => ({
    code: 'invalid-file',
    message,
    hint: `Correct it. If your etcd does take this, set it once with "quorate restart ${cluster} --set" or "quorate form ${cluster} --set".`,
  });
  const bare = bareOf(flag);
  const kind = ETCD_FLAGS.get(bare);
  if (kind)
    return kind.read(value) !== undefined && !kind.misleading?.test(value)
      ? undefined
      : slip(`settings.${flag}: ${quote(value)} is not ${kind.what}`);
  const nearest = nearestFlag(bare);
  const message = `unknown setting "${flag}"; the nearest valid key is "${flag.slice(0, flag.length - bare.length)}${nearest}"`;
  return isSlipFor(nearest, bare) || versions.every((version) => minorOf(version) <= LAST_KNOWN_MINOR)
    ? slip(message)
    : { code: 'unknown-setting', message, hint: PASSED_ON };
}

/** The same for each `--set`, which only warns: it is the way to give etcd what Quorate does not know. */
export const doubtsAboutSet = (pairs: string[]): Reason[] =>
  pairs.flatMap((pair) => {
    const [, flag, value] = /^-*([^=]+)=(.*)$/s.exec(pair) ?? [];
    const doubt = flag && value !== undefined && doubtAbout('', flag, value, []);
    return doubt ? { code: 'unknown-setting', message: doubt.message, hint: PASSED_ON } : [];
  });
