import type { Policy } from '../contracts/autopilot.ts';
import { formatDuration } from '../contracts/duration.ts';
import type { Settings } from '../contracts/settings.ts';
import type { Schedule } from '../contracts/snapshots.ts';
import type { ClusterView } from '../contracts/views.ts';
import { sameValue } from '../etcd/flags.ts';
import { isVersion } from '../etcd/version.ts';
import type { CommandBody } from '../sdk/options.ts';
import type { WantedCluster } from './cluster-file.ts';
import { clusterSize, withStandIns } from './hosts.ts';

/** The cluster has `from`, and the file wants `to`. Null means no value. */
export interface Difference {
  key: string;
  from: string | null;
  to: string | null;
}

type Verb = 'form' | 'policy' | 'snapshot-schedule' | 'members' | 'upgrade' | 'restart';
export type Change = { [V in Verb]: { verb: V; body: CommandBody<V> } }[Verb];

/** A rolling change restarts members, so nothing else may run beside it. `verb` may also be an operation's kind. */
export const isRolling = (verb: string): boolean => verb === 'upgrade' || verb === 'restart';

/** A cluster that is being destroyed or released has no hosts, and `apply` treats it as gone. */
export const isAlive = ({ hosts }: ClusterView): boolean => hosts.length > 0;

export interface Diff {
  differences: Difference[];
  /** These are differences in what is fixed when a cluster is formed. If there are any, the file cannot be applied. */
  fixed: Difference[];
  /** These commands remove the differences, and must be sent in this order. */
  changes: Change[];
  /** The cluster keeps these values, which are not defaults, because the file does not mention them. */
  kept: string[];
}

/** Compares two values as `show` writes them. A value that the file does not mention makes no difference. */
function diffValue<T>(
  key: string,
  has: T | null | undefined,
  wants: T | null | undefined,
  show: (value: T) => string | null = String,
): Difference[] {
  if (wants === undefined) return [];
  const from = has === undefined || has === null ? null : show(has);
  const to = wants === null ? null : show(wants);
  return from === to ? [] : [{ key, from, to }];
}

const diffSets = (key: string, has: string[], wants: string[] = has): Difference[] => [
  ...wants.filter((it) => !has.includes(it)).map((to) => ({ key, from: null, to })),
  ...has.filter((it) => !wants.includes(it)).map((from) => ({ key, from, to: null })),
];

/**
 * Tells whether a cluster already has a setting. etcd reads `True` as `true` and `60s` as `1m`, so those need no
 * restart.
 */
export const hasSetting = (has: Settings, flag: string, value: string | undefined): boolean =>
  sameValue(flag, Object.hasOwn(has, flag) ? has[flag] : undefined, value);

function diffSettings(has: Record<string, string>, wants = has): Difference[] {
  const [from, to] = [new Map(Object.entries(has)), new Map(Object.entries(wants))];
  return [...new Set([...from.keys(), ...to.keys()])]
    .filter((flag) => !hasSetting(has, flag, to.get(flag)))
    .sort()
    .flatMap((flag) => diffValue(`settings.${flag}`, from.get(flag), to.get(flag) ?? null));
}

const onOff = (on: boolean) => (on ? 'on' : 'off');
const portText = (port: number) => (port ? `${port}` : 'off');

const diffSchedule = (has: Schedule | undefined, wants: WantedCluster['snapshots']): Difference[] => [
  ...diffValue('snapshots.every', has?.everyMs, wants?.everyMs, formatDuration),
  ...diffValue('snapshots.keep', has?.keep, wants?.keep),
  ...diffValue('snapshots.keepDaily', has?.keepDaily, wants?.keepDaily),
];

const diffPolicy = (has: Policy | undefined, wants: WantedCluster['policy']): Difference[] => [
  ...diffValue('policy.replaceAfter', has?.replaceAfterMs, wants?.replaceAfterMs, formatDuration),
  ...diffValue('policy.autoDefrag', has?.autoDefrag, wants?.autoDefrag, onOff),
  ...diffValue('policy.autoMoveLeader', has?.autoMoveLeader, wants?.autoMoveLeader, onOff),
  ...diffValue('policy.continuousBackup', has?.continuousBackup, wants?.continuousBackup, onOff),
];

/** A version without its patch number is met by any patch, so a file that says "3.5" never moves a 3.5 cluster. */
function diffVersion({ etcdVersion: pinned, members }: ClusterView, wants: string | undefined): Difference[] {
  if (wants === undefined || (pinned !== null && isVersion(pinned, wants))) return [];
  const running = [...new Set(members.flatMap(({ version, leaving }) => (!leaving && version) || []))].sort();
  const runsIt = running.length > 0 && running.every((version) => isVersion(version, wants));
  if (runsIt && (pinned === null || isVersion(wants, pinned))) return [];
  return [{ key: 'version', from: runsIt ? pinned : running.join(', ') || pinned, to: wants }];
}

function diffNewCluster(wanted: WantedCluster): Diff {
  const { hosts, witnesses, version, settings, snapshots, metricsPort, tls, san, certTtlMs, awaitHosts } =
    wanted;
  const { size, policy } = wanted;
  const body = {
    ...(size === undefined ? { hosts } : { size }),
    ...{ witnesses, awaitHosts, snapshots, policy, san, certTtlMs },
    etcdVersion: version,
    set: settings,
    metricsPort: metricsPort || undefined,
    tls: tls === undefined ? undefined : onOff(tls),
  } as const;
  return {
    differences: [
      ...diffSets('hosts', [], hosts),
      ...diffValue('size', null, size),
      ...diffSets('witnesses', [], witnesses),
      ...diffValue('version', null, version),
      ...diffSettings({}, settings),
      ...diffValue('metricsPort', null, metricsPort, portText),
      ...diffSchedule(undefined, snapshots),
      ...diffPolicy(undefined, policy),
      ...diffValue('tls', null, body.tls),
      ...diffSets('san', [], san),
      ...diffValue('certTtl', null, certTtlMs, formatDuration),
    ],
    fixed: [],
    changes: [{ verb: 'form', body }],
    kept: [],
  };
}

/**
 * Compares a cluster, which may not exist yet, with a file. It uses the desired state of the cluster, not what is
 * running.
 */
export function diff(written: WantedCluster, view: ClusterView | undefined): Diff {
  if (!view) return diffNewCluster(written);
  const wanted = withStandIns(written, view);
  const { hosts, version, settings = view.settings, snapshots, metricsPort, awaitHosts } = wanted;
  const witnesses = wanted.witnesses ?? view.witnesses.filter((host) => hosts.includes(host));
  const { schedule } = view.snapshots;

  const memberDifferences = [
    ...diffSets('hosts', view.hosts, hosts),
    ...diffSets('witnesses', view.witnesses, witnesses),
  ];
  const portDifferences = diffValue('metricsPort', view.metricsPort ?? 0, metricsPort, portText);
  // TLS can be turned on, and never off.
  const tlsDifferences = diffValue('tls', view.tls === 'on', wanted.tls, onOff);
  const turnsOn = wanted.tls === true && view.tls === 'off';
  const { san = view.san } = wanted;
  const [added, dropped] = [
    san.filter((it) => !view.san.includes(it)),
    view.san.filter((it) => !san.includes(it)),
  ];
  const restart = {
    set: Object.fromEntries(
      Object.entries(settings).filter(([flag, value]) => !hasSetting(view.settings, flag, value)),
    ),
    unset: Object.keys(view.settings).filter((flag) => !Object.hasOwn(settings, flag)),
    metricsPort: portDifferences.length > 0 ? metricsPort : undefined,
    ...(turnsOn && { tls: 'on' as const }),
    ...(added.length > 0 && { san: added }),
    ...(dropped.length > 0 && { removeSan: dropped }),
  };
  const scheduling = {
    everyMs: snapshots?.everyMs ?? schedule.everyMs,
    keep: snapshots?.keep ?? schedule.keep,
    keepDaily: snapshots?.keepDaily ?? schedule.keepDaily,
  };
  // The upgrade comes before the settings, which may be ones that only the new version knows.
  const parts: [Difference[], Change][] = [
    [diffPolicy(view.autopilot?.policy, wanted.policy), { verb: 'policy', body: { ...wanted.policy } }],
    [diffSchedule(schedule, snapshots), { verb: 'snapshot-schedule', body: scheduling }],
    [memberDifferences, { verb: 'members', body: { hosts, witnesses, awaitHosts } }],
    [diffVersion(view, version), { verb: 'upgrade', body: { to: version ?? '' } }],
    [
      [
        ...diffSettings(view.settings, settings),
        ...portDifferences,
        ...(turnsOn ? tlsDifferences : []),
        ...diffSets('san', view.san, san),
      ],
      { verb: 'restart', body: restart },
    ],
  ];

  const unmentioned = {
    witnesses: wanted.witnesses === undefined && witnesses.join(', '),
    settings: wanted.settings === undefined && Object.keys(settings).join(', '),
    metricsPort: metricsPort === undefined && view.metricsPort,
    tls: wanted.tls === undefined && view.tls === 'off' && 'off',
  };
  return {
    differences: parts.flatMap(([differences]) => differences),
    fixed: [
      ...(turnsOn ? [] : tlsDifferences),
      ...diffValue('size', clusterSize(view), wanted.size),
      ...diffValue('certTtl', view.certTtlMs, wanted.certTtlMs, formatDuration),
    ],
    changes: parts.flatMap(([differences, change]) => (differences.length > 0 ? change : [])),
    kept: Object.entries(unmentioned).flatMap(([key, value]) => (value ? `${key} (${value})` : [])),
  };
}
