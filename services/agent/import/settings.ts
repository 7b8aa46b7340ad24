// Says what becomes of each flag of an old etcd.

import { access, constants } from 'node:fs/promises';
import { isAbsolute } from 'node:path';
import type { SurveyRequest } from '../../../shared/contracts/survey.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { spellFlags } from '../../../shared/etcd/flag-spellings.ts';
import { formatFlags } from '../../../shared/etcd/flags.ts';
import { sortFlags } from '../../../shared/etcd/inherited-flags.ts';
import { settingNotKept, settingsIgnored } from '../../../shared/reasons/import-survey.ts';
import { computeDigest } from '../../../shared/runtime/digest.ts';
import { runProgram } from '../../../shared/runtime/run-program.ts';
import { CLEAN_ENV } from '../etcd/process.ts';
import type { OldEtcd } from './old-etcd.ts';

export const digestConfiguration = (
  { flags, goVariables, dataDir, walDir, supervisor }: OldEtcd,
  version: string,
): string =>
  computeDigest([Object.entries({ ...flags, ...goVariables }).sort(), dataDir, walDir, supervisor, version]);

/** Asks the program itself, since each release of etcd has other flags, and ignores a variable or a key that it lacks. */
async function findUnknownFlags(
  { program, flags, fromVariables }: OldEtcd,
  version: string,
): Promise<string[]> {
  const knows = async (names: string[]) => {
    const args = names.flatMap((name) => {
      const flag = { [name]: flags[name] ?? '' };
      return formatFlags(fromVariables.includes(name) ? flag : spellFlags(flag, version));
    });
    return (
      (await runProgram(program, [...args, '--version'], { env: CLEAN_ENV, timeoutMs: TIMING.checkUpMs }))
        .code === 0
    );
  };
  const names = Object.keys(flags);
  if (await knows(names)) return [];
  const unknown: string[] = [];
  for (const name of names) if (!(await knows([name]))) unknown.push(name);
  return unknown;
}

/** Returns the files that a setting names. */
function listNamedFiles(name: string, value: string): string[] {
  if (name.endsWith('-crl-file')) return [value];
  return name === 'auth-token'
    ? [...value.matchAll(/(?:pub|priv)-key=([^,]+)/g)].map(([, path = '']) => path)
    : [];
}

async function checkNamedFiles(
  { isInContainer }: OldEtcd,
  name: string,
  value: string,
): Promise<string | undefined> {
  for (const path of listNamedFiles(name, value)) {
    if (isInContainer || !isAbsolute(path)) return `${path} is not the path of that file on the host`;
    const isReadable = await access(path, constants.R_OK).then(
      () => true,
      () => false,
    );
    if (!isReadable) return `the agent's user may not read ${path}`;
  }
  return undefined;
}

/** Sorts an old etcd's flags. `flags` are those that it knows, and `unset` those that the operator has agreed to lose. */
export async function sortSettings(host: string, old: OldEtcd, version: string, { unset }: SurveyRequest) {
  const unknown = await findUnknownFlags(old, version);
  const flags = Object.fromEntries(Object.entries(old.flags).filter(([name]) => !unknown.includes(name)));
  const isKept = ([name]: [string, string]) => !unset.includes(name);
  const sorted = sortFlags(flags);
  const settings = Object.entries({ ...sorted.settings, ...old.goVariables }).filter(isKept);
  const tlsChecks = Object.entries(sorted.tlsChecks).filter(isKept);
  const refused = sorted.refused.filter(({ name }) => !unset.includes(name));
  for (const [name, value] of settings) {
    const why = await checkNamedFiles(old, name, value);
    if (why) refused.push({ name, value, why });
  }
  const ignored = [...old.ignored, ...unknown.map((name) => `${name}, which etcd ${version} does not have`)];
  return {
    flags,
    settings: Object.fromEntries(settings.sort()),
    tlsChecks: Object.fromEntries(tlsChecks),
    obstacles: refused.map((setting) => settingNotKept(host, setting)),
    warnings: ignored.length > 0 ? [settingsIgnored(host, ignored)] : [],
  };
}
