import { durationText } from '../contracts/duration.ts';
import { isVersion, type Settings } from '../contracts/settings.ts';
import type { ClusterView } from '../contracts/views.ts';
import { sameValue } from '../etcd/flags.ts';
import type { CommandBody } from '../sdk/options.ts';
import type { WantedCluster } from './cluster-file.ts';

/** Something that the cluster has (`from`) and something that the file wants (`to`). Null is none. */
export interface Difference {
  key: string;
  from: string | null;
  to: string | null;
}

type Verb = 'form' | 'snapshot-schedule' | 'members' | 'upgrade' | 'restart';
export type Change = { [V in Verb]: { verb: V; body: CommandBody<V> } }[Verb];

/** It restarts members, so it needs the cluster to itself. `verb` may also be an operation's kind. */
export const isRolling = (verb: string): boolean => verb === 'upgrade' || verb === 'restart';

/** One that is being destroyed or released wants no hosts, and to a file it is as good as gone. */
export const isAlive = ({ hosts }: ClusterView): boolean => hosts.length > 0;

export interface Diff {
  differences: Difference[];
  /** Differences in what is fixed when a cluster is formed. With any, the file cannot be applied. */
  fixed: Difference[];
  /** The commands that remove the differences, in the order in which to send them. */
  changes: Change[];
  /** What the cluster has beyond the defaults, and keeps because the file does not mention it. */
  kept: string[];
}

const differing = (key: string, from: string | null, to: string | null | undefined): Difference[] =>
  to === undefined || from === to ? [] : [{ key, from, to }];

const ofSets = (key: string, has: string[], wants: string[] = has): Difference[] => [
  ...wants.filter((it) => !has.includes(it)).map((to) => ({ key, from: null, to })),
  ...has.filter((it) => !wants.includes(it)).map((from) => ({ key, from, to: null })),
];

/** Whether a cluster has a setting already. To etcd `True` is `true` and `60s` is `1m`, so neither is a reason to restart it. */
export const hasSetting = (has: Settings, flag: string, value: string | undefined): boolean =>
  sameValue(flag, Object.hasOwn(has, flag) ? has[flag] : undefined, value);

function ofSettings(has: Record<string, string>, wants = has): Difference[] {
  const [from, to] = [new Map(Object.entries(has)), new Map(Object.entries(wants))];
  return [...new Set([...from.keys(), ...to.keys()])]
    .filter((flag) => !hasSetting(has, flag, to.get(flag)))
    .sort()
    .flatMap((flag) => differing(`settings.${flag}`, from.get(flag) ?? null, to.get(flag) ?? null));
}

const shown = <T>(value: T | undefined, show: (value: T) => string = String) =>
  value === undefined ? undefined : show(value);
const onOff = (on: boolean) => (on ? 'on' : 'off');
const portText = (port: number | null) => (port ? `${port}` : 'off');

function ofSchedule(
  has: ClusterView['snapshots']['schedule'] | undefined,
  wants: WantedCluster['snapshots'],
) {
  return [
    ...differing(
      'snapshots.every',
      shown(has?.everyMs, durationText) ?? null,
      shown(wants?.everyMs, durationText),
    ),
    ...differing('snapshots.keep', shown(has?.keep) ?? null, shown(wants?.keep)),
    ...differing('snapshots.keepDaily', shown(has?.keepDaily) ?? null, shown(wants?.keepDaily)),
  ];
}

/** A version without its patch number is met by any patch, so a file that says "3.5" never moves a 3.5 cluster. */
function ofVersion({ etcdVersion: pinned, members }: ClusterView, wants: string | undefined): Difference[] {
  if (wants === undefined || (pinned !== null && isVersion(pinned, wants))) return [];
  const running = [...new Set(members.flatMap(({ version, leaving }) => (!leaving && version) || []))].sort();
  const runsIt = running.length > 0 && running.every((version) => isVersion(version, wants));
  if (runsIt && (pinned === null || isVersion(wants, pinned))) return [];
  return [{ key: 'version', from: runsIt ? pinned : running.join(', ') || pinned, to: wants }];
}

function forming(wanted: WantedCluster): Diff {
  const { hosts, witnesses, version, settings, snapshots, metricsPort, tls, san, certTtlMs, awaitHosts } =
    wanted;
  const body = {
    ...{ hosts, witnesses, awaitHosts, snapshots, san, certTtlMs },
    etcdVersion: version,
    set: settings,
    metricsPort: metricsPort || undefined,
    tls: tls === undefined ? undefined : onOff(tls),
  } as const;
  return {
    differences: [
      ...ofSets('hosts', [], hosts),
      ...ofSets('witnesses', [], witnesses),
      ...differing('version', null, version),
      ...ofSettings({}, settings),
      ...differing('metricsPort', null, shown(metricsPort, portText)),
      ...ofSchedule(undefined, snapshots),
      ...differing('tls', null, body.tls),
      ...ofSets('san', [], san),
      ...differing('certTtl', null, shown(certTtlMs, durationText)),
    ],
    fixed: [],
    changes: [{ verb: 'form', body }],
    kept: [],
  };
}

/** What lies between a cluster, or none, and what a file wants of it. It compares with what is wanted now, not with what runs. */
export function diff(wanted: WantedCluster, view: ClusterView | undefined): Diff {
  if (!view) return forming(wanted);
  const { hosts, version, settings = view.settings, snapshots, metricsPort, awaitHosts } = wanted;
  const witnesses = wanted.witnesses ?? view.witnesses.filter((host) => hosts.includes(host));
  const { schedule } = view.snapshots;

  const ofMembers = [
    ...ofSets('hosts', view.hosts, hosts),
    ...ofSets('witnesses', view.witnesses, witnesses),
  ];
  const ofPort = differing('metricsPort', portText(view.metricsPort), shown(metricsPort, portText));
  const restart = {
    set: Object.fromEntries(
      Object.entries(settings).filter(([flag, value]) => !hasSetting(view.settings, flag, value)),
    ),
    unset: Object.keys(view.settings).filter((flag) => !Object.hasOwn(settings, flag)),
    metricsPort: ofPort.length > 0 ? metricsPort : undefined,
  };
  const scheduling = {
    everyMs: snapshots?.everyMs ?? schedule.everyMs,
    keep: snapshots?.keep ?? schedule.keep,
    keepDaily: snapshots?.keepDaily ?? schedule.keepDaily,
  };
  // The upgrade comes before the settings, which may be ones that only the new version knows.
  const parts: [Difference[], Change][] = [
    [ofSchedule(schedule, snapshots), { verb: 'snapshot-schedule', body: scheduling }],
    [ofMembers, { verb: 'members', body: { hosts, witnesses, awaitHosts } }],
    [ofVersion(view, version), { verb: 'upgrade', body: { to: version ?? '' } }],
    [[...ofSettings(view.settings, settings), ...ofPort], { verb: 'restart', body: restart }],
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
      ...differing('tls', view.tls, shown(wanted.tls, onOff)),
      ...differing(
        'san',
        view.san.toSorted().join(', ') || null,
        wanted.san && (wanted.san.toSorted().join(', ') || null),
      ),
      ...differing(
        'certTtl',
        view.certTtlMs === null ? null : durationText(view.certTtlMs),
        shown(wanted.certTtlMs, durationText),
      ),
    ],
    changes: parts.flatMap(([differences, change]) => (differences.length > 0 ? change : [])),
    kept: Object.entries(unmentioned).flatMap(([key, value]) => (value ? `${key} (${value})` : [])),
  };
}
