import * as z from 'zod';
import { FLAGS, findOwnedConcern } from '../etcd/flag-table.ts';
import { parseGoInteger } from '../etcd/go-values.ts';
import { LIMITS } from './limits.ts';
import { quote } from './parse.ts';

/** These settings are no flags of etcd, but variables of the Go runtime in its environment. */
export const GO_VARIABLES = new Map([...FLAGS].filter(([, { variable }]) => variable));

const filterSettings = (settings: Settings, isVariable: boolean): Settings =>
  Object.fromEntries(Object.entries(settings).filter(([name]) => GO_VARIABLES.has(name) === isVariable));
export const flagSettings = (settings: Settings): Settings => filterSettings(settings, false);
export const variableSettings = (settings: Settings): Settings => filterSettings(settings, true);

function checkSetting(flag: string, value: string): string | undefined {
  const variable = FLAGS.get(flag)?.variable;
  if (variable)
    return variable.pattern.test(value) ? undefined : `${flag}: ${quote(value)} is not ${variable.expected}`;
  if (!/^[a-z][a-z0-9-]{0,79}$/.test(flag)) return `${quote(flag)} is not the name of an etcd flag`;
  const concern = findOwnedConcern(flag);
  if (concern) return `${flag} cannot be set: Quorate controls ${concern}`;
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
      const problem = settings.has(flag) ? `${quote(flag)} is set twice` : checkSetting(flag, value);
      if (problem) context.addIssue(problem);
      settings.set(flag, value);
    }
    return Object.fromEntries([...settings].sort(([a], [b]) => (a < b ? -1 : 1)));
  });

export const EtcdVersion = z
  .string()
  .regex(/^3\.\d{1,2}(\.\d{1,3})?$/, 'expected a version such as 3.5 or 3.5.16');

/** etcd uses this quota if `quota-backend-bytes` is unset or 0. */
const DEFAULT_QUOTA_BYTES = 2 * 2 ** 30;

/** Returns the size at which a database takes no more writes. A negative setting turns the quota off. */
export function backendQuotaBytes(settings: Settings): number {
  const quota = Number(parseGoInteger(settings['quota-backend-bytes'] ?? '')) || DEFAULT_QUOTA_BYTES;
  return quota < 0 ? Infinity : quota;
}

/** Empty if there are none. */
export const settingsText = (settings: Settings): string =>
  Object.entries(settings)
    .map(([flag, value]) => `${flag}=${value}`)
    .join(', ');
