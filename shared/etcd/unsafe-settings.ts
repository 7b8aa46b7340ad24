import type { Reason } from '../contracts/errors.ts';
import type { Settings } from '../contracts/settings.ts';
import { goBoolean, goInteger } from './go-values.ts';

/** Values of etcd's flags under which Quorate cannot keep its promises. Each `harm` completes "the setting …". */
const UNSAFE = new Map<string, { when(value: string): boolean; harm: string }>([
  [
    'unsafe-no-fsync',
    {
      when: (value) => goBoolean(value) === true,
      harm: 'lets a member lose acknowledged writes and its votes in a power cut',
    },
  ],
  [
    'log-level',
    {
      when: (value) => /^(error|d?panic|fatal)$/i.test(value),
      harm: 'hides the warnings from which an agent learns why its etcd has exited',
    },
  ],
  [
    'max-learners',
    { when: (value) => (goInteger(value) ?? 1) < 1, harm: 'lets no member join, or be rebuilt' },
  ],
]);

function unsafeAmong(settings: [flag: string, value: string][], hint: (flag: string) => string): Reason[] {
  return settings.flatMap(([flag, value]) => {
    const unsafe = UNSAFE.get(flag.replace(/^experimental-/, ''));
    if (!unsafe?.when(value)) return [];
    return {
      code: 'unsafe-setting',
      message: `the setting ${flag}=${value} ${unsafe.harm}`,
      hint: hint(flag),
    };
  });
}

/** A cluster that has an unsafe setting already keeps it, so that it can still be looked after. */
export const checkSettings = (wanted: Settings, has: Settings = {}): Reason | undefined =>
  unsafeAmong(
    Object.entries(wanted).filter(([flag, value]) => has[flag] !== value),
    () => 'Leave it out. Nothing was changed.',
  )[0];

export const settingWarnings = (cluster: string, settings: Settings): Reason[] =>
  unsafeAmong(Object.entries(settings), (flag) => `Drop it: quorate restart ${cluster} --unset ${flag}`);
