import * as z from 'zod';
import { Address } from '../contracts/address.ts';
import { PolicyChange } from '../contracts/autopilot.ts';
import { TtlMs } from '../contracts/certificates.ts';
import { ClusterSize } from '../contracts/commands.ts';
import { LIMITS } from '../contracts/limits.ts';
import { Name } from '../contracts/names.ts';
import { quote } from '../contracts/parse.ts';
import { EtcdVersion, GO_VARIABLES, type Settings, SettingsInput } from '../contracts/settings.ts';
import { ScheduleChange } from '../contracts/snapshots.ts';
import {
  Duration,
  distinctList,
  PortOrOff,
  parseNested,
  Switch,
  scalarText,
  trimInvisible,
  WaitOrOff,
  WholeNumber,
} from './cluster-file-values.ts';

export const FILE_VERSION = 1;

export const FILE_LIMITS = {
  bytes: 1024 * 1024,
  /** This limit is for all the files of one `apply` together. */
  clusters: 1000,
  /** This limit is for one document. The time that `yaml` takes grows with the square of the number of aliases. */
  aliases: 10_000,
  /** This is `yaml`'s `maxAliasCount`, which multiplies the uses of an anchor by the uses of the anchors inside it. */
  aliasExpansions: 1_000_000,
  depth: 16,
} as const;

const FileName = scalarText('a name', /^\s*[A-Za-z0-9][\w-]{0,62}\s*$/).pipe(Name);
const Hosts = distinctList('a host’s name', Name, LIMITS.members).meta({ id: 'Hosts' });
const Sans = distinctList('a name or an address', Address, LIMITS.sans);
const Version = scalarText('a version such as 3.5', /^v?3\.\d+(\.\d+)?$/)
  .transform((text) => text.replace(/^v/i, ''))
  .pipe(EtcdVersion)
  .meta({ id: 'Version' });

const SettingValue = z.union([z.string(), z.number(), z.boolean()], {
  error: ({ input }) =>
    input === null
      ? 'has no value: write "" for an empty one, or delete the line to remove the setting'
      : 'expected one value: where etcd takes several, put commas between them',
});

const FileSettings = z
  .union([z.record(z.string(), SettingValue), z.array(z.string()), z.null()], {
    error: 'expected "flag: value" lines, or a list of flag=value',
  })
  .transform((input, context): Settings => {
    const given = Array.isArray(input)
      ? input.map((line, index) => ({ at: index, parts: /^([^=]*)(?:=(.*))?$/s.exec(line)?.slice(1) ?? [] }))
      : Object.entries(input ?? {}).map(([flag, value]) => ({ at: flag, parts: [flag, String(value)] }));
    if (given.length > LIMITS.settings) {
      context.addIssue(`${given.length} are over the limit of ${LIMITS.settings}`);
      return z.NEVER;
    }
    const settings: Settings = {};
    for (const { at, parts } of given) {
      const [written = '', value] = parts;
      const fault = (message: string) => context.addIssue({ code: 'custom', message, path: [at] });
      const name = trimInvisible(written).toLowerCase().replace(/^--?/, '').replaceAll('_', '-');
      const flag = GO_VARIABLES.has(name.toUpperCase()) ? name.toUpperCase() : name;
      if (value === undefined || flag.includes('=')) fault(`${quote(written)} is not a flag with its value`);
      else if (Object.hasOwn(settings, flag)) fault(`${quote(flag)} is set twice`);
      else Object.assign(settings, parseNested(SettingsInput, [`${flag}=${value}`], context, [at]));
    }
    return settings;
  })
  .meta({ id: 'Settings' });

/** `form` and the NATS commands have other names for these keys. A file may use either name, but not both. */
export const OTHER_NAMES: Record<string, string> = {
  witnesses: 'witness',
  version: 'etcdVersion',
  settings: 'set',
  certTtl: 'certTtlMs',
  every: 'everyMs',
};

function checkOneNameEach(given: Record<string, unknown>, context: z.RefinementCtx): void {
  for (const [key, other] of Object.entries(OTHER_NAMES)) {
    if (given[key] === undefined || given[other] === undefined) continue;
    context.addIssue({ code: 'custom', path: [other], message: `is another name for "${key}": keep one` });
  }
}

const optionalKey = <S extends z.ZodType>(schema: S, description: string) =>
  schema.optional().meta({ description });

const Interval = Duration.pipe(ScheduleChange.shape.everyMs.unwrap());

const ScheduleKeys = z.strictObject({
  every: optionalKey(Interval, 'How often to take one, such as 1h; or off'),
  keep: optionalKey(WholeNumber.pipe(ScheduleChange.shape.keep.unwrap()), 'How many of the latest to keep'),
  keepDaily: optionalKey(
    WholeNumber.pipe(ScheduleChange.shape.keepDaily.unwrap()),
    'For how many days to keep one a day',
  ),
  everyMs: optionalKey(WholeNumber.pipe(ScheduleChange.shape.everyMs.unwrap()), '"every" in milliseconds'),
});

const NO_SCHEDULE = 'expected "off", an interval such as 6h, or every, keep and keepDaily as keys';
const FileSchedule = z
  .union([ScheduleKeys, z.string(), z.literal(false)], { error: NO_SCHEDULE })
  .transform((input, context) => {
    if (typeof input !== 'object') {
      if (Duration.safeParse(input).success) return { everyMs: parseNested(Interval, input, context, []) };
      context.addIssue(NO_SCHEDULE);
      return z.NEVER;
    }
    checkOneNameEach(input, context);
    return { everyMs: input.every ?? input.everyMs, keep: input.keep, keepDaily: input.keepDaily };
  });

const ReplaceAfter = WaitOrOff.pipe(PolicyChange.shape.replaceAfterMs.unwrap());

const PolicyKeys = z.strictObject({
  replaceAfter: optionalKey(
    ReplaceAfter,
    'How long a member is down before a spare replaces it, such as 10m; or off',
  ),
  autoDefrag: optionalKey(Switch, 'Whether to defragment when it is worth it, and to clear NOSPACE'),
  autoMoveLeader: optionalKey(Switch, 'Whether to move leadership off a slow disk or a broken link'),
  continuousBackup: optionalKey(Switch, 'Whether to save the changes between snapshots'),
});

const FilePolicy = PolicyKeys.transform(({ replaceAfter, ...switches }) => ({
  replaceAfterMs: replaceAfter,
  ...switches,
}));

const Size = WholeNumber.pipe(ClusterSize);

export const ClusterKeys = z.strictObject({
  name: FileName.meta({ description: 'The cluster’s name' }),
  hosts: optionalKey(Hosts, 'The hosts of all its members, witnesses included'),
  size: optionalKey(
    Size,
    'In place of "hosts": how many hosts Quorate is to choose. Fixed once the cluster is formed.',
  ),
  witnesses: optionalKey(Hosts, 'Those of the hosts that only vote'),
  version: optionalKey(Version, 'The version of etcd, such as "3.5" or "3.5.16"'),
  settings: optionalKey(FileSettings, 'All of its etcd flags: one that is not here is removed'),
  snapshots: optionalKey(FileSchedule, 'The schedule of snapshots, or only its interval, or off'),
  policy: optionalKey(FilePolicy, 'What the autopilot may do'),
  metricsPort: optionalKey(
    PortOrOff.pipe(z.int().max(65_535, 'a port is at most 65535')),
    'Where members serve etcd’s metrics and health, or off',
  ),
  tls: optionalKey(Switch, 'on or off. Fixed once the cluster is formed.'),
  san: optionalKey(Sans, 'More names for the client ports. Fixed once the cluster is formed.'),
  certTtl: optionalKey(
    Duration.pipe(TtlMs),
    'How long members’ certificates last. Fixed once the cluster is formed.',
  ),
  awaitHosts: optionalKey(Switch, 'Accept hosts whose agents have not registered yet'),
  witness: optionalKey(Hosts, 'Another name for "witnesses"'),
  etcdVersion: optionalKey(Version, 'Another name for "version"'),
  set: optionalKey(FileSettings, 'Another name for "settings"'),
  certTtlMs: optionalKey(WholeNumber.pipe(TtlMs), '"certTtl" in milliseconds'),
});

/** The keys of a cluster that have keys of their own. */
export const NESTED_KEYS = new Map([
  ['snapshots', Object.keys(ScheduleKeys.shape)],
  ['policy', Object.keys(PolicyKeys.shape)],
]);

/**
 * This is one cluster as a file wants it. An undefined key is left as it is, and takes its default in a new cluster.
 */
export const WantedCluster = ClusterKeys.transform((given, context) => {
  checkOneNameEach(given, context);
  const { name, hosts = [], size, snapshots, policy, metricsPort, tls, san, awaitHosts } = given;
  const witnesses = given.witnesses ?? given.witness;
  const certTtlMs = given.certTtl ?? given.certTtlMs;
  const fault = (at: string, message: string) => context.addIssue({ code: 'custom', path: [at], message });

  if (size === undefined && hosts.length === 0) fault('hosts', 'name at least one host, or give a "size"');
  if (size !== undefined && given.hosts) fault('size', 'takes the place of "hosts": keep one');
  for (const outsider of witnesses?.filter((host) => !hosts.includes(host)) ?? [])
    fault(
      given.witness ? 'witness' : 'witnesses',
      `${quote(outsider)} is not one of the hosts: list it there too`,
    );
  if (tls === false && (san?.length || certTtlMs !== undefined))
    fault('tls', 'with "off" there are no certificates, so "san" and "certTtl" would do nothing');

  const [version, settings] = [given.version ?? given.etcdVersion, given.settings ?? given.set];
  return {
    name,
    hosts,
    size,
    witnesses,
    version,
    settings,
    snapshots,
    policy,
    metricsPort,
    tls,
    san,
    certTtlMs,
    awaitHosts,
  };
});
export type WantedCluster = z.output<typeof WantedCluster>;

/** These keys may stand at the top of a document of any shape. */
export const HeadKeys = z.strictObject({
  v: optionalKey(z.literal([FILE_VERSION, `${FILE_VERSION}`]), 'The version of this format'),
  $schema: optionalKey(z.string(), 'For editors. Quorate ignores it.'),
});

/** In a map by name, a cluster need not repeat its name. */
const Titled = ClusterKeys.extend(HeadKeys.shape).partial({ name: true }).meta({ id: 'Cluster' });
const Listed = Titled.meta({ id: 'NamedCluster', required: ['name'] });

/**
 * This schema of a whole document is for editors. `apply` walks the shapes itself, so that it can name the line of a
 * fault.
 */
export const ClusterDocument = z.union([
  Listed,
  z.array(Listed),
  HeadKeys.extend({
    clusters: z.union([z.array(Listed), z.record(z.string(), Titled)]),
  }),
]);
