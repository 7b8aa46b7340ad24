import type { Reason } from '../contracts/errors.ts';
import { list } from '../runtime/words.ts';
import {
  endOfLife,
  findFixedRelease,
  isRefused,
  isUsable,
  knownFault,
  NEWEST_TESTED_MINOR,
  OLDEST_MINOR,
} from './releases.ts';
import { isVersion, minorVersion } from './version.ts';

/** Says what is wrong with a release that has a known fault. `context` follows, as in ", and a has no other". */
export const knownBadRelease = (version: string, context = ''): Reason => ({
  code: 'known-bad-release',
  message: `etcd ${version} ${knownFault(version)?.effect}${context}`,
  hint: `Install etcd ${findFixedRelease(version)} or later on the hosts.`,
});

/** Says why a release that Quorate does not refuse should still be replaced. */
export function doubtsAboutRelease(version: string, wallMs: number): Reason[] {
  const day = endOfLife(version, wallMs);
  const isOutdated = knownFault(version) !== undefined && !isRefused(version);
  if (day === undefined) return isOutdated ? [{ ...knownBadRelease(version), code: 'etcd-outdated' }] : [];
  const minor = minorVersion(version);
  return [
    {
      code: 'end-of-life',
      message: `etcd ${version} is past its end of life: 3.${minor} has had no fixes since ${day}`,
      hint: `Install etcd 3.${minor + 1} on the hosts.`,
    },
  ];
}

export function installToolHint(etcdVersion: string | undefined): string {
  const minor = minorVersion(etcdVersion ?? '3.4');
  const which = minor > NEWEST_TESTED_MINOR ? `3.${minor}` : `3.5.10 to 3.${NEWEST_TESTED_MINOR}`;
  return `Put an etcdutl of ${which} beside etcd or on the agent’s PATH there.`;
}

export const snapshotTooNew = (
  host: string,
  etcdVersion: string,
  what: string,
  dataVersion: string,
  hint: string,
): Reason => ({
  code: 'snapshot-too-new',
  host,
  message: `${what} is of etcd ${dataVersion}, which etcd ${etcdVersion} on ${host} cannot serve`,
  hint,
});

/** A cluster that already runs a refused release is still repaired and restored on that release. */
export const runsRefusedRelease = (clusterVersion: string | undefined): boolean =>
  clusterVersion !== undefined && isRefused(clusterVersion);

interface VersionRequirement {
  host: string;
  cluster: string;
  /** The version that the member is to run, if one is named. */
  wanted: string | undefined;
  /** The oldest version that a member of the cluster has run. */
  clusterVersion: string | undefined;
  /** The member may run a release that Quorate refuses, because it would be worse for it to stay down. */
  takesAny?: boolean;
}

/**
 * Chooses the first of a host's etcd programs that suits a member, or says why none does. Agents and dry runs both use
 * this.
 */
export function chooseProgram<P extends { version: string }>(
  programs: P[],
  requirement: VersionRequirement,
): P | Reason {
  const { host, cluster, wanted, clusterVersion, takesAny } = requirement;
  const usable = programs
    .filter(({ version }) => isUsable(version))
    .sort((a, b) => Number(isRefused(a.version)) - Number(isRefused(b.version)));
  const clusterMinor = clusterVersion === undefined ? undefined : minorVersion(clusterVersion);
  // etcd can join a cluster of its own minor version, or of the one before.
  const ahead = (by: number) =>
    usable.find(({ version }) => minorVersion(version) === (clusterMinor ?? 0) + by);
  let chosen = usable[0];
  if (wanted !== undefined) chosen = usable.find(({ version }) => isVersion(version, wanted));
  else if (clusterMinor !== undefined) chosen = ahead(0) ?? ahead(1);
  if (chosen && isRefused(chosen.version) && !takesAny)
    return { ...knownBadRelease(chosen.version, `, and ${host} has no better for ${cluster}`), host };
  const needed = wanted ?? (clusterMinor === undefined ? `3.${OLDEST_MINOR} or later` : `3.${clusterMinor}`);
  return (
    chosen ?? {
      code: 'version-mismatch',
      host,
      message: `${cluster} needs etcd ${needed}, and ${host} has ${list([...new Set(programs.map(({ version }) => version))])}`,
      hint: 'Install that version there, and name it with --etcd-bin if it has another path.',
    }
  );
}
