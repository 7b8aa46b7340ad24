// Predicts which etcd a new member would start, from what its host reports, and checks that it suits the cluster.

import type { Reason } from '../../contracts/errors.ts';
import { chooseProgram, knownBadRelease, runsRefusedRelease } from '../../etcd/choose-version.ts';
import { compareVersions, floorBeside, isRefused, mayRunTogether } from '../../etcd/releases.ts';
import type { Assessment } from '../health/assessment.ts';
import { offeredVersions } from '../model/planner-input.ts';
import { isWanted, type Member } from '../model/state.ts';
import { oldestVersion, versionToJoinOn } from './assignments.ts';

type ClusterInput = Pick<Assessment, 'cluster' | 'input'>;

/** Returns the etcd that a host would choose, or why it has none, or undefined if its agent does not report. */
function predictChoice(
  host: string,
  wanted: string | undefined,
  { cluster, input }: ClusterInput,
  takesAny: boolean,
): { host: string; version: string } | Reason | undefined {
  const programs = offeredVersions(host, input)?.map((version) => ({ host, version }));
  if (!programs) return undefined;
  if (programs.length === 0) {
    const hint = 'Install etcd there, or restart the agent with --etcd-bin.';
    return { code: 'binary-missing', host, message: `${host} reports no etcd that runs`, hint };
  }
  const clusterVersion = oldestVersion(cluster);
  return chooseProgram(programs, { host, cluster: cluster.name, wanted, clusterVersion, takesAny });
}

export function checkEtcdBinary({ host, launch }: Member, clusterInput: ClusterInput): Reason[] {
  const { cluster } = clusterInput;
  // A member that joins during an upgrade starts on the old version and is then upgraded, so it needs both.
  const upgrade = cluster.successor ? undefined : cluster.rollout?.version;
  const choices = [launch ? launch.etcdVersion : versionToJoinOn(cluster), ...(upgrade ? [upgrade] : [])].map(
    (wanted) => predictChoice(host, wanted, clusterInput, runsRefusedRelease(oldestVersion(cluster))),
  );
  const lacks = choices.filter((choice) => choice !== undefined && 'code' in choice);
  return lacks[0]?.code === 'binary-missing' ? lacks.slice(0, 1) : lacks;
}

function tooFarApart(host: string, version: string, other: string, otherVersion: string): Reason {
  const newer = compareVersions(version, otherVersion) > 0 ? version : otherVersion;
  return {
    code: 'version-mismatch',
    host,
    message: `${host} would start etcd ${version} beside etcd ${otherVersion} on ${other}, and ${newer} serves only beside ${floorBeside(newer)} or later`,
    hint: 'Install the same minor version on every host, and name it with --etcd-version.',
  };
}

/**
 * Checks that the founders can run together. If no version is named and no member has run, each starts its host's first
 * etcd.
 */
export function checkFounderVersions({ host }: Member, clusterInput: ClusterInput): Reason[] {
  const { cluster } = clusterInput;
  if (cluster.spec.etcdVersion !== undefined || oldestVersion(cluster) !== undefined) return [];
  const starts = cluster.members.filter(isWanted).flatMap(({ host }) => {
    const choice = predictChoice(host, undefined, clusterInput, false);
    return choice && 'version' in choice ? choice : [];
  });
  const own = starts.find((it) => it.host === host);
  const older = own && starts.find(({ version }) => compareVersions(version, floorBeside(own.version)) < 0);
  return own && older ? [tooFarApart(host, own.version, older.host, older.version)] : [];
}

/**
 * Returns why these members must not join a cluster: the etcd that one of them would start can lose data, by itself or
 * beside the running members. An agent that does not report yet makes the first of these checks itself when it arrives.
 * A cluster that runs a known bad release may not grow on it, but may have members replaced.
 */
export function checkReleases(
  newcomers: Member[],
  grows: boolean,
  clusterInput: ClusterInput,
): Reason | undefined {
  const { cluster } = clusterInput;
  const wanted = versionToJoinOn(cluster);
  const takesAny = !grows && runsRefusedRelease(oldestVersion(cluster));
  for (const { host } of newcomers) {
    const choice = predictChoice(host, wanted, clusterInput, takesAny);
    if (choice && 'code' in choice && choice.code === 'known-bad-release') return choice;
    if (!choice || 'code' in choice) continue;
    const staying = cluster.members.filter(isWanted);
    const other = staying.find(({ version }) => version && !mayRunTogether(version, choice.version));
    if (other?.version) return tooFarApart(host, choice.version, other.host, other.version);
  }
  return newcomers.length > 0 && wanted && isRefused(wanted) ? knownBadRelease(wanted) : undefined;
}
