import type { Reason } from '../contracts/errors.ts';
import type { Settings } from '../contracts/settings.ts';
import { findFlag } from './flag-table.ts';
import { parseValue } from './flags.ts';

function findUnsafe(settings: [name: string, value: string][], hint: (name: string) => string): Reason[] {
  return settings.flatMap(([name, value]) => {
    const flag = findFlag(name);
    if (!flag?.unsafe?.when(parseValue(flag, value))) return [];
    return {
      code: 'unsafe-setting',
      message: `the setting ${name}=${value} ${flag.unsafe.harm}`,
      hint: hint(name),
    };
  });
}

/** Refuses a new unsafe setting. A cluster that already has one may keep it, so that it can still be operated. */
export const checkSettings = (wanted: Settings, current: Settings = {}): Reason | undefined =>
  findUnsafe(
    Object.entries(wanted).filter(([name, value]) => current[name] !== value),
    () => 'Leave it out. Nothing was changed.',
  )[0];

export const settingWarnings = (cluster: string, settings: Settings): Reason[] =>
  findUnsafe(Object.entries(settings), (name) => `Drop it: quorate restart ${cluster} --unset ${name}`);
