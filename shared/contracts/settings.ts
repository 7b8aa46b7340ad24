import { z } from 'zod';
import { goInteger } from '../etcd/go-values.ts';
import { LIMITS } from './limits.ts';
import { quote } from './parse.ts';

/** The flags of etcd that Quorate sets itself or cannot work under, by what each would take over. */
const OWNED: [RegExp, string][] = [
  [/^(name|initial-cluster.*|discovery.*|force-new-cluster|strict-reconfig-check|proxy.*)$/, 'membership'],
  [/^(data-dir|wal-dir)$/, 'where data lies (see the agent’s --etcd-dir)'],
  [/^(listen-(peer|client)(-http)?-urls|(initial-)?advertise-(peer|client)-urls)$/, 'addresses and ports'],
  [/^(peer-|client-)*((cert|key|trusted-ca|ca)-file|auto-tls|cert-auth|cert-allowed-(cn|hostname))$/, 'TLS'],
  [/skip-client-san-verification$/, 'TLS'],
  [/^(logger|log-outputs?|log-format|enable-log-rotation|log-rotation-config-json)$/, 'the log'],
  [/^(config-file|version|help|h)$/, 'how etcd is launched'],
];

/** The settings that are no flags of etcd, but variables of the Go runtime in its environment. */
export const GO_VARIABLES = new Map([
  ['GOGC', { pattern: /^(off|[1-9]\d{0,5})$/, what: 'a percentage such as 50, or off' }],
  // Go refuses to start with any other unit.
  [
    'GOMEMLIMIT',
    {
      pattern: /^(off|[1-9]\d{0,17}B?|[1-9]\d{0,5}[GT]iB|[1-9]\d{0,9}[KM]iB)$/,
      what: 'a size in B, KiB, MiB, GiB or TiB, such as 1500MiB, or off',
    },
  ],
  ['GOMAXPROCS', { pattern: /^[1-9]\d{0,3}$/, what: 'a number of threads, such as 4' }],
]);

const settingsWhere = (settings: Settings, isVariable: boolean): Settings =>
  Object.fromEntries(Object.entries(settings).filter(([name]) => GO_VARIABLES.has(name) === isVariable));
export const flagsIn = (settings: Settings): Settings => settingsWhere(settings, false);
export const variablesIn = (settings: Settings): Settings => settingsWhere(settings, true);

function objectionTo(flag: string, value: string): string | undefined {
  const variable = GO_VARIABLES.get(flag);
  if (variable)
    return variable.pattern.test(value) ? undefined : `${flag}: ${quote(value)} is not ${variable.what}`;
  if (!/^[a-z][a-z0-9-]{0,79}$/.test(flag)) return `${quote(flag)} is not the name of an etcd flag`;
  const owned = OWNED.find(([pattern]) => pattern.test(flag));
  if (owned) return `${flag} cannot be set: Quorate controls ${owned[1]}`;
  if (value.length > LIMITS.settingChars) return `${flag} is longer than ${LIMITS.settingChars} characters`;
  if (/\p{Cc}/u.test(value)) return `${flag} holds a control character`;
  return undefined;
}

/** etcd's flags by name, without their dashes, and {@link GO_VARIABLES}. */
export const Settings = z.record(z.string(), z.string());
export type Settings = z.infer<typeof Settings>;

/** Settings as users give them: `{"flag": value}`, or `["flag=value"]` as on the command line. */
export const SettingsInput = z
  .union([z.array(z.string()), z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]))], {
    error: 'expected {"flag": value} or ["flag=value"]',
  })
  .transform((input, context): Settings => {
    const lines = Array.isArray(input) ? input : Object.entries(input).map((entry) => entry.join('='));
    if (lines.length > LIMITS.settings) {
      context.addIssue(`${lines.length} settings are over the limit of ${LIMITS.settings}`);
      return z.NEVER;
    }
    const settings = new Map<string, string>();
    for (const line of lines) {
      const [, flag, value] = /^-{0,2}([^=]*)=(.*)$/s.exec(line) ?? [];
      if (flag === undefined || value === undefined) {
        context.addIssue(`${quote(line)} is not of the form flag=value`);
        continue;
      }
      const objection = settings.has(flag) ? `${quote(flag)} is set twice` : objectionTo(flag, value);
      if (objection) context.addIssue(objection);
      settings.set(flag, value);
    }
    return Object.fromEntries([...settings].sort(([a], [b]) => (a < b ? -1 : 1)));
  });

export const EtcdVersion = z
  .string()
  .regex(/^3\.\d{1,2}(\.\d{1,3})?$/, 'expected a version such as 3.5 or 3.5.16');

/** Whether `version` is the wanted one, which may leave out the patch number. */
export const isVersion = (version: string, wanted: string): boolean =>
  version === wanted || version.startsWith(`${wanted}.`);

export const minorOf = (version: string): number => Number(version.split('.')[1]);

/** What etcd takes where `quota-backend-bytes` is unset or 0. */
const DEFAULT_QUOTA_BYTES = 2 * 2 ** 30;

/** The size at which a database takes no more writes. A negative setting turns the quota off. */
export function quotaOf(settings: Settings): number {
  const quota = Number(goInteger(settings['quota-backend-bytes'] ?? '')) || DEFAULT_QUOTA_BYTES;
  return quota < 0 ? Infinity : quota;
}

/** Empty if there are none. */
export const settingsText = (settings: Settings): string =>
  Object.entries(settings)
    .map(([flag, value]) => `${flag}=${value}`)
    .join(', ');
