import { closest, distance } from 'fastest-levenshtein';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { quote } from '../../../shared/contracts/parse.ts';
import { ETCD_FLAGS } from './etcd-flags.ts';

/** A swap of two letters counts as two. */
const SLIP = 2;

const bareOf = (flag: string): string => flag.replace(/^experimental-/, '');

export const isKnown = (flag: string): boolean => ETCD_FLAGS.has(bareOf(flag));

/**
 * A flag that is nearly a known one is a slip, and so is a known one's value of the wrong kind. Any other flag may be
 * from a later etcd, so it only deserves a warning.
 */
export function doubtAbout(cluster: string, flag: string, value: string): Reason | undefined {
  const slip = (message: string): Reason => ({
    code: 'invalid-file',
    message,
    hint: `Correct it. If your etcd does take this, set it once with "quorate restart ${cluster} --set" or "quorate form ${cluster} --set".`,
  });
  const bare = bareOf(flag);
  const kind = ETCD_FLAGS.get(bare);
  if (kind)
    return kind.pattern.test(value)
      ? undefined
      : slip(`settings.${flag}: ${quote(value)} is not ${kind.what}`);
  const nearest = closest(bare, [...ETCD_FLAGS.keys()]);
  const message = `unknown setting "${flag}"; the nearest valid key is "${flag.slice(0, flag.length - bare.length)}${nearest}"`;
  return distance(bare, nearest) <= Math.max(SLIP, bare.length / 6)
    ? slip(message)
    : { code: 'unknown-setting', message, hint: 'It is passed on all the same, for etcd to judge.' };
}
