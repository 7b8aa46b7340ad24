import type { Settings } from '../contracts/settings.ts';
import { EXPERIMENTAL, FLAGS, findFlag, GATES_SINCE, stripExperimental } from './flag-table.ts';
import { parseValue } from './flags.ts';
import { parseGoBoolean } from './go-values.ts';
import { minorVersion } from './version.ts';

function spellFlag(name: string, minor: number): string {
  const plain = stripExperimental(name);
  const { gate, stableSince } = findFlag(name) ?? {};
  if (gate) return `${EXPERIMENTAL}${plain}`;
  if (stableSince === undefined) return name;
  return minor < stableSince ? `${EXPERIMENTAL}${plain}` : plain;
}

/** Says whether this version lacks the flag, and nothing is lost by leaving it out. */
function canDrop(name: string, text: string, minor: number): boolean {
  const flag = findFlag(name);
  if (!flag?.removed || name !== (flag.removed.spelled ?? stripExperimental(name))) return false;
  return minor >= flag.removed.since && flag.removed.isHarmless(parseValue(flag, text));
}

/** Turns flags into entries of `--feature-gates` for a version that has gates, and the other way for one that has none. */
function convertGates(flags: Map<string, string>, minor: number): void {
  let gates = flags.get('feature-gates')?.split(',').filter(Boolean) ?? [];
  for (const [plain, { gate }] of FLAGS) {
    if (!gate) continue;
    const name = `${EXPERIMENTAL}${plain}`;
    const entry = gates.findLast((it) => it.trim().startsWith(`${gate}=`));
    const value = flags.get(name);
    if (minor >= GATES_SINCE) {
      if (value !== undefined && entry === undefined) gates.push(`${gate}=${value}`);
      flags.delete(name);
    } else if (entry !== undefined) {
      flags.set(name, entry.slice(entry.indexOf('=') + 1).trim());
      gates = gates.filter((it) => !it.trim().startsWith(`${gate}=`));
    }
  }
  if (gates.length > 0) flags.set('feature-gates', gates.join(','));
  else flags.delete('feature-gates');
}

/** Spells settings as this version of etcd does. If a flag is given in both spellings, the newer one wins. */
export function spellFlags(settings: Settings, version: string): Settings {
  const minor = minorVersion(version);
  const flags = new Map<string, string>();
  for (const [name, value] of Object.entries(settings)) {
    if (canDrop(name, value, minor)) continue;
    const spelled = spellFlag(name, minor);
    if (!flags.has(spelled) || !name.startsWith(EXPERIMENTAL)) flags.set(spelled, value);
  }
  if (parseGoBoolean(settings.debug ?? '') && !flags.has('debug') && !flags.has('log-level'))
    flags.set('log-level', 'debug');
  convertGates(flags, minor);
  return Object.fromEntries(flags);
}
