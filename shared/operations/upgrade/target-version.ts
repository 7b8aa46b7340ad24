// Chooses the version that an upgrade or a downgrade goes to.

import type { Reason } from '../../contracts/errors.ts';
import { isVersion, minorOf } from '../../contracts/settings.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { offeredVersions } from '../../domain/model/planner-input.ts';
import { isWanted } from '../../domain/model/state.ts';
import { knownBadRelease } from '../../etcd/choose-version.ts';
import { compareVersions, downgradesFrom, floorBeside, isRefused } from '../../etcd/releases.ts';
import { list } from '../../runtime/words.ts';

export type Direction = 'upgrade' | 'downgrade';

/** The versions that a cluster's members run. */
interface Running {
  cluster: string;
  oldest: string;
  newest: string;
}

function minorSkipped(from: string, to: string, direction: Direction): Reason {
  const between = `3.${minorOf(from) + (direction === 'upgrade' ? 1 : -1)}`;
  return {
    code: 'minor-skipped',
    message: `etcd cannot go from ${from} to ${to} without running ${between} in between`,
    hint: `First ${direction} to ${between}.`,
  };
}

function objectionToUpgrade(version: string, { cluster, oldest, newest }: Running): Reason | undefined {
  // etcd moves its data on to a new minor version only once every member runs it, so an unfinished upgrade can be undone.
  if (compareVersions(version, newest) < 0 && version !== oldest) {
    return {
      code: 'downgrade',
      message: `etcd ${version} is older than the ${newest} that runs`,
      hint: `To go back to it: quorate downgrade ${cluster} --to ${version}`,
    };
  }
  if (minorOf(version) > minorOf(oldest) + 1) return minorSkipped(oldest, version, 'upgrade');
  if (compareVersions(oldest, floorBeside(version)) >= 0) return undefined;
  return {
    code: 'known-bad-release',
    message: `etcd 3.${minorOf(version)} must be entered from ${floorBeside(version)} or later, and a member runs ${oldest}`,
    hint: `Upgrade to the latest 3.${minorOf(oldest)} first.`,
  };
}

function objectionToDowngrade(version: string, { cluster, oldest, newest }: Running): Reason | undefined {
  if (minorOf(version) > minorOf(oldest) || compareVersions(version, newest) > 0) {
    return {
      code: 'not-a-downgrade',
      message: `etcd ${version} is newer than the ${oldest} that runs`,
      hint: `To go to it: quorate upgrade ${cluster} --to ${version}`,
    };
  }
  if (minorOf(version) < minorOf(newest) - 1) return minorSkipped(newest, version, 'downgrade');
  if (minorOf(version) < minorOf(oldest) && !downgradesFrom(oldest)) {
    return {
      code: 'downgrade',
      message: `etcd has no way back from 3.${minorOf(oldest)} to 3.${minorOf(version)} for a running cluster`,
      hint: `Form a new cluster on that version from a snapshot: quorate form NAME --etcd-version ${version} --from-snapshot FILE`,
    };
  }
  if (compareVersions(version, floorBeside(newest)) >= 0) return undefined;
  return {
    code: 'known-bad-release',
    message: `etcd 3.${minorOf(newest)} can be left only for ${floorBeside(newest)} or later`,
    hint: `Install the latest 3.${minorOf(version)} on the hosts.`,
  };
}

export const versionMissing = (wanted: string, offers: { host: string; versions: string[] }[]): Reason => ({
  code: 'version-missing',
  message: `no etcd ${wanted} is on every host: ${offers.map(({ host, versions }) => `${host} has ${list(versions) || 'none'}`).join('; ')}`,
  hint: 'Install the same release on each host, and name it to the agent with a further --etcd-bin. "quorate hosts" shows what they have.',
});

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
  function objectionTo(version: string): Reason | undefined {
    const running = { cluster, oldest: sorted[0] ?? version, newest: sorted.at(-1) ?? version };
    const objection = (direction === 'upgrade' ? objectionToUpgrade : objectionToDowngrade)(version, running);
    return objection ?? (isRefused(version) ? knownBadRelease(version) : undefined);
  }

  const everywhere = (offers[0]?.versions ?? [])
    .filter((it) => isVersion(it, wanted) && offers.every(({ versions }) => versions.includes(it)))
    .sort(compareVersions);
  const version = everywhere.findLast((it) => !objectionTo(it)) ?? everywhere.at(-1);
  if (version !== undefined) return objectionTo(version) ?? version;
  // Nobody should install a version only to be told that it is not allowed.
  return objectionTo(wanted) ?? versionMissing(wanted, offers);
}

export function versionFor(direction: Direction, wanted: string, assessment: Assessment): string | Reason {
  const { cluster, members, input } = assessment;
  const offers = members.filter(isWanted).flatMap(({ host }) => {
    const versions = offeredVersions(host, input);
    return versions ? { host, versions } : [];
  });
  const running = members.flatMap(({ version }) => version ?? []);
  return chooseVersion({ cluster: cluster.name, direction, wanted }, offers, running);
}
