// This file decides what becomes of each flag of an imported etcd when Quorate runs the member.

import { TLS_FILE_FLAGS } from '../contracts/import.ts';
import { LIMITS } from '../contracts/limits.ts';
import { type Settings, SettingsInput } from '../contracts/settings.ts';
import { findFlag, findOwnedConcern } from './flag-table.ts';
import { parseValue } from './flags.ts';
import { parseGoBoolean } from './go-values.ts';

/** The import keeps these flags in other ways, or they only record how the cluster once began. */
const KEPT_ELSEWHERE = new RegExp(
  `^(${[
    'name|data-dir|wal-dir|config-file|initial-cluster.*|discovery.*',
    'listen-(client|peer)-urls|advertise-client-urls|initial-advertise-peer-urls',
    ...TLS_FILE_FLAGS,
  ].join('|')})$`,
);

const TLS_CHECK =
  /^((peer-)?client-cert-auth|peer-cert-allowed-cn|(client|peer)-cert-allowed-hostname|(experimental-)?peer-skip-client-san-verification)$/;

const STANDARD_OUTPUT = /^(default|(\/dev\/)?std(err|out)|systemd\/journal)$/;

/** Returns why Quorate cannot do without a flag that it owns, or undefined if the flag's value changes nothing. */
function checkOwned(name: string, value: string, flags: Settings, concern: string): string | undefined {
  const peer = name.startsWith('peer-') ? 'peer-' : '';
  switch (name) {
    case 'force-new-cluster':
      return value === 'true' ? 'it removes all other members at every start' : undefined;
    case 'strict-reconfig-check':
      return value === 'false' ? 'it allows changes of membership that lose the quorum' : undefined;
    case 'proxy':
      return value === 'off' ? undefined : 'Quorate runs members, and no proxies';
    case 'auto-tls':
    case 'peer-auto-tls':
      // etcd makes no certificate if it is given one.
      return value === 'false' || flags[`${peer}cert-file`]
        ? undefined
        : 'Quorate cannot verify the certificates that etcd signs for itself';
    case 'client-cert-file':
    case 'client-key-file':
    case 'peer-client-cert-file':
    case 'peer-client-key-file':
      return value === flags[name.replace('client-', '')]
        ? undefined
        : 'Quorate has a member serve and dial with the same certificate';
    case 'listen-client-http-urls':
      return 'Quorate has a member serve gRPC and HTTP on the same port';
    case 'log-output':
    case 'log-outputs':
      return value.split(',').every((output) => STANDARD_OUTPUT.test(output))
        ? undefined
        : 'the agent collects etcd’s log, and would write nothing to that file';
    case 'enable-log-rotation':
    case 'log-rotation-config-json':
      return parseGoBoolean(flags['enable-log-rotation'] ?? '')
        ? 'the agent collects etcd’s log, so that etcd has no file to rotate'
        : undefined;
    case 'logger':
    case 'log-format':
      return undefined;
    default:
      return name.startsWith('proxy-') || value === 'false' ? undefined : `Quorate controls ${concern}`;
  }
}

function checkSettable(name: string, value: string, others: Settings): string | undefined {
  const flag = findFlag(name);
  if (flag?.unsafe?.when(parseValue(flag, value))) return `it ${flag.unsafe.harm}`;
  if (Object.keys(others).length >= LIMITS.settings)
    return `a cluster has at most ${LIMITS.settings} settings`;
  const { data, error } = SettingsInput.safeParse([`${name}=${value}`]);
  return data?.[name] === value ? undefined : (error?.issues[0]?.message ?? 'no flag of etcd has that name');
}

/**
 * Sorts the flags of a running etcd into the cluster's settings, the checks of TLS certificates, and those that Quorate
 * cannot keep. `why` completes the sentence "The setting NAME=VALUE cannot be kept, since …". Any other flag is kept in
 * another way, or changes nothing.
 */
export function sortFlags(flags: Settings): {
  settings: Settings;
  tlsChecks: Settings;
  refused: { name: string; value: string; why: string }[];
} {
  // etcd keeps all history unless it is told otherwise, whereas Quorate would compact it after an hour.
  const settings: Settings = { 'auto-compaction-retention': '0' };
  const tlsChecks: Settings = {};
  const refused = [];
  for (const [name, text] of Object.entries(flags).sort(([a], [b]) => (a < b ? -1 : 1))) {
    if (text === '' || KEPT_ELSEWHERE.test(name)) continue;
    const value = findFlag(name)?.kind === 'boolean' ? parseGoBoolean(text)?.toString() : text;
    const concern = findOwnedConcern(name);
    let why: string | undefined;
    if (value === undefined) why = 'its value is neither true nor false';
    else if (TLS_CHECK.test(name)) tlsChecks[name] = value;
    else if (concern) why = checkOwned(name, value, flags, concern);
    else {
      why = checkSettable(name, value, settings);
      if (!why) settings[name] = value;
    }
    if (why) refused.push({ name, value: text, why });
  }
  return { settings: SettingsInput.parse(settings), tlsChecks, refused };
}
