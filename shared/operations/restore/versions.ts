// Chooses the etcd version for each founder of a cluster that starts from existing data.

import type { Reason } from '../../contracts/errors.ts';
import type { Snapshot } from '../../contracts/snapshots.ts';
import { oldestVersion } from '../../domain/engine/assignments.ts';
import { offeredVersions, type PlannerInput } from '../../domain/model/planner-input.ts';
import type { Cluster, Member } from '../../domain/model/state.ts';
import { chooseProgram, snapshotTooNew } from '../../etcd/choose-version.ts';
import { compareVersions, isRefused, servesData } from '../../etcd/releases.ts';
import { isVersion, minorVersion } from '../../etcd/version.ts';
import { list } from '../../runtime/words.ts';
import { versionChangeDropped, versionSubstituted } from './reasons.ts';
import type { Restoring } from './tools.ts';

/** The data that a new cluster starts from. `dataVersion` is a minor version, and is absent if it is not known. */
export interface DataSource {
  what: string;
  dataVersion: string | undefined;
}

export const snapshotSource = ({ id, dataVersion }: Snapshot): DataSource => ({
  what: `snapshot ${id}`,
  dataVersion,
});

const minorVersionName = (version: string): string => `3.${minorVersion(version)}`;

/** Returns the etcd that a host would pick for a new member, or undefined if it is silent or has none that will do. */
function predictVersion(input: PlannerInput, need: Parameters<typeof chooseProgram>[1]): string | undefined {
  const programs = (offeredVersions(need.host, input) ?? []).map((version) => ({ version }));
  const chosen = chooseProgram(programs, need);
  return 'code' in chosen ? undefined : chosen.version;
}

/** During its step in an upgrade or a downgrade, a member may be started on any of these versions. */
const possibleVersions = ({ version, launch, fallback }: Member): string[] =>
  [version, launch?.etcdVersion, fallback?.etcdVersion].filter((it) => it !== undefined);

/** A member's data is salvaged by its own etcd, which then runs alone and so raises the cluster's version to its own. */
export function salvageSource(member: Member): DataSource {
  const newest = possibleVersions(member).sort(compareVersions).at(-1);
  return { what: `the data of ${member.host}`, dataVersion: newest && minorVersionName(newest) };
}

/**
 * Returns the etcd for a host's member in the successor, or why the host has none for that data. A restore is no
 * upgrade, so this is the version of the host's old member. It is a later one only if the data needs that and the
 * cluster runs it already, as in the middle of an upgrade or a downgrade.
 */
export function chooseFounderVersion(
  host: string,
  cluster: Cluster,
  { what, dataVersion }: DataSource,
  input: PlannerInput,
): Restoring | Reason {
  const { name, members, spec } = cluster;
  const offers = offeredVersions(host, input);
  const old = members.find((member) => member.host === host && member.placement)?.version;
  const need = { host, cluster: name, wanted: spec.etcdVersion, clusterVersion: oldestVersion(cluster) };
  const version = old && (offers?.includes(old) ?? true) ? old : predictVersion(input, need);
  if (dataVersion === undefined || (version && servesData(version, dataVersion))) return { host, version };

  const isOfData = (it: string) => minorVersion(it) === minorVersion(dataVersion);
  const running = members.flatMap(possibleVersions).filter(isOfData);
  const usable = (offers ?? running).filter((it) => isOfData(it) && !isRefused(it)).sort(compareVersions);
  const later = running.find((it) => offers?.includes(it)) ?? usable.at(-1);
  if (running.length > 0 && later) return { host, version: later };
  if (version === undefined) return { host };
  const hint =
    running.length > 0
      ? `Nothing was changed. Install etcd ${dataVersion} on ${host}, or restore on other hosts with --hosts.`
      : `Nothing was changed. Upgrade ${name} first, or form a cluster from it with --etcd-version ${dataVersion}.`;
  return snapshotTooNew(host, version, what, dataVersion, hint);
}

/**
 * If no host has the cluster's own etcd, as when all have been reinstalled, gives them the oldest version that they all
 * offer and that can read the data. Nobody should have to find an outdated release in a disaster.
 */
export function withSubstitute<F extends Restoring>(
  founders: F[],
  { dataVersion }: DataSource,
  cluster: Cluster,
  input: PlannerInput,
): F[] {
  if (founders.some(({ version }) => version !== undefined)) return founders;
  const [first = [], ...others] = founders.map(({ host }) => offeredVersions(host, input) ?? []);
  const ran = minorVersion(oldestVersion(cluster) ?? '3.4');
  const [version] = first
    .filter((it) => others.every((offers) => offers.includes(it)))
    .filter((it) => minorVersion(it) >= ran && !isRefused(it) && servesData(it, dataVersion))
    .sort(compareVersions);
  return founders.map((founder) => ({ ...founder, version }));
}

/** Returns the etcd that each host would start for a new cluster, or why one of them could not read its snapshot. */
export function chooseFounderVersions(
  cluster: string,
  { hosts, etcdVersion: wanted }: { hosts: string[]; etcdVersion?: string | undefined },
  snapshot: Snapshot | undefined,
  input: PlannerInput,
): Restoring[] | Reason {
  const need = { cluster, wanted, clusterVersion: undefined };
  const founders = hosts.map((host) => ({ host, version: predictVersion(input, { ...need, host }) }));
  const unfit = founders.find(({ version }) => version && !servesData(version, snapshot?.dataVersion));
  if (!unfit?.version || !snapshot?.dataVersion) return founders;
  const { id, dataVersion } = snapshot;
  const hint = `Install etcd ${dataVersion} on the hosts, and name it with --etcd-version ${dataVersion}.`;
  return snapshotTooNew(unfit.host, unfit.version, `snapshot ${id}`, dataVersion, hint);
}

/**
 * Returns the version for the successor's spec, if the old spec named one. Members that are added later must be able to
 * join on it.
 */
export function successorSpecVersion({ spec }: Cluster, founders: Restoring[]): string | undefined {
  const [oldest] = founders.flatMap(({ version }) => version ?? []).sort(compareVersions);
  const named = spec.etcdVersion;
  if (!named || !oldest) return named;
  const isRun = founders.some(({ version }) => version && isVersion(version, named));
  return isRun && minorVersion(named) === minorVersion(oldest) ? named : minorVersionName(oldest);
}

/** Warns of what the new members run, unless that is the one minor version that the old members ran. */
export function versionWarnings({ name, members, rollout }: Cluster, founders: Restoring[]): Reason[] {
  const minors = new Set(members.flatMap(possibleVersions).map(minorVersion));
  const runs = list(founders.flatMap(({ host, version }) => (version ? `${version} on ${host}` : [])));
  if (rollout?.version !== undefined || minors.size > 1) return [versionChangeDropped(name, runs)];
  const [minor] = minors;
  if (minor === undefined || founders.every(({ version }) => !version || minorVersion(version) === minor))
    return [];
  return [versionSubstituted(name, minor, runs)];
}
