// Chooses the version that an upgrade or a downgrade goes to.

import type { Reason } from '../../contracts/errors.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { offeredVersions } from '../../domain/model/planner-input.ts';
import { isWanted } from '../../domain/model/state.ts';
import { knownBadRelease } from '../../etcd/choose-version.ts';
import { compareVersions, downgradesFrom, floorBeside, isRefused } from '../../etcd/releases.ts';
import { isVersion, minorVersion } from '../../etcd/version.ts';
import { versionMissing } from '../../reasons/rollouts.ts';
import { notADowngrade, notAnUpgrade, noWayBack } from './reasons.ts';

export type Direction = 'upgrade' | 'downgrade';

/** The versions that a cluster's members run. */
interface Running {
  cluster: string;
  oldest: string;
  newest: string;
}

function minorSkipped(from: string, to: string, direction: Direction): Reason {
  const between = `3.${minorVersion(from) + (direction === 'upgrade' ? 1 : -1)}`;
  return {
    code: 'minor-skipped',
    message: `etcd cannot go from ${from} to ${to} without running ${between} in between`,
    hint: `First ${direction} to ${between}.`,
  };
}

function checkUpgrade(version: string, { cluster, oldest, newest }: Running): Reason | undefined {
  // etcd moves its data on to a new minor version only once every member runs it, so an unfinished upgrade can be undone.
  if (compareVersions(version, newest) < 0 && version !== oldest)
    return notAnUpgrade(cluster, version, newest);
  if (minorVersion(version) > minorVersion(oldest) + 1) return minorSkipped(oldest, version, 'upgrade');
  if (compareVersions(oldest, floorBeside(version)) >= 0) return undefined;
  return {
    code: 'known-bad-release',
    message: `etcd 3.${minorVersion(version)} must be entered from ${floorBeside(version)} or later, and a member runs ${oldest}`,
    hint: `Upgrade to the latest 3.${minorVersion(oldest)} first.`,
  };
}

function checkDowngrade(version: string, { cluster, oldest, newest }: Running): Reason | undefined {
  if (minorVersion(version) > minorVersion(oldest) || compareVersions(version, newest) > 0)
    return notADowngrade(cluster, version, oldest);
  if (minorVersion(version) < minorVersion(newest) - 1) return minorSkipped(newest, version, 'downgrade');
  if (minorVersion(version) < minorVersion(oldest) && !downgradesFrom(oldest))
    return noWayBack(version, oldest);
  if (compareVersions(version, floorBeside(newest)) >= 0) return undefined;
  return {
    code: 'known-bad-release',
    message: `etcd 3.${minorVersion(newest)} can be left only for ${floorBeside(newest)} or later`,
    hint: `Install the latest 3.${minorVersion(version)} on the hosts.`,
  };
}

/**
 * Returns the newest version that matches `wanted` and that every host offers, or why members on `versions` cannot go
 * there.
 */
export function chooseVersion(
  { cluster, direction, wanted }: { cluster: string; direction: Direction; wanted: string },
  offers: { host: string; versions: string[] }[],
  versions: string[],
): string | Reason {
  const sorted = versions.toSorted(compareVersions);
  function checkTarget(version: string): Reason | undefined {
    const running = { cluster, oldest: sorted[0] ?? version, newest: sorted.at(-1) ?? version };
    const objection = (direction === 'upgrade' ? checkUpgrade : checkDowngrade)(version, running);
    return objection ?? (isRefused(version) ? knownBadRelease(version) : undefined);
  }

  const everywhere = (offers[0]?.versions ?? [])
    .filter((it) => isVersion(it, wanted) && offers.every(({ versions }) => versions.includes(it)))
    .sort(compareVersions);
  const version = everywhere.findLast((it) => !checkTarget(it)) ?? everywhere.at(-1);
  if (version !== undefined) return checkTarget(version) ?? version;
  // Nobody should install a version only to be told that it is not allowed.
  return checkTarget(wanted) ?? versionMissing(wanted, offers);
}

export function chooseTargetVersion(
  direction: Direction,
  wanted: string,
  assessment: Assessment,
): string | Reason {
  const { cluster, members, input } = assessment;
  const offers = members.filter(isWanted).flatMap(({ host }) => {
    const versions = offeredVersions(host, input);
    return versions ? { host, versions } : [];
  });
  const running = members.flatMap(({ version }) => version ?? []);
  return chooseVersion({ cluster: cluster.name, direction, wanted }, offers, running);
}
