import type { Reason } from '../../contracts/errors.ts';
import { isVersion, minorOf } from '../../contracts/settings.ts';
import type { Assessment } from '../assess.ts';
import { isWanted } from '../state.ts';
import { list } from '../words.ts';

const patchOf = (version: string): number => Number.parseInt(version.split('.')[2] ?? '0', 10);
const byAge = (a: string, b: string): number => minorOf(a) - minorOf(b) || patchOf(a) - patchOf(b);

/** Earlier releases of 3.5 can leave members in the list that 3.6 then brings back to life. */
const DOOR_TO_3_6 = '3.5.26';

/** Why members that run `running`, oldest first, must not go to `version`. */
function objectionTo(version: string, running: string[]): Reason | undefined {
  const [oldest = version] = running;
  const newest = running.at(-1) ?? version;
  if (minorOf(version) === 5 && patchOf(version) <= 2) {
    return {
      code: 'known-bad-release',
      message: `etcd ${version} can lose acknowledged writes when it crashes, like all of 3.5.0 to 3.5.2`,
      hint: 'Install a later 3.5 on the hosts.',
    };
  }
  // etcd moves its data on to a new minor version only once every member runs it, so an unfinished upgrade can be undone.
  if (byAge(version, newest) < 0 && version !== oldest) {
    return {
      code: 'downgrade',
      message: `etcd ${version} is older than the ${newest} that runs`,
      hint: 'Quorate does not downgrade. Form a new cluster on that version, from a snapshot that it took.',
    };
  }
  if (minorOf(version) > minorOf(oldest) + 1) {
    const next = `3.${minorOf(oldest) + 1}`;
    return {
      code: 'minor-skipped',
      message: `etcd cannot go from ${oldest} to ${version} without running ${next} in between`,
      hint: `Upgrade to ${next} first.`,
    };
  }
  if (minorOf(version) === 6 && byAge(oldest, DOOR_TO_3_6) < 0) {
    return {
      code: 'known-bad-release',
      message: `etcd 3.6 must be entered from ${DOOR_TO_3_6} or later, and a member runs ${oldest}`,
      hint: 'Upgrade to the latest 3.5 first.',
    };
  }
  return undefined;
}

export const versionMissing = (wanted: string, offers: { host: string; versions: string[] }[]): Reason => ({
  code: 'version-missing',
  message: `no etcd ${wanted} is on every host: ${offers.map(({ host, versions }) => `${host} has ${list(versions) || 'none'}`).join('; ')}`,
  hint: 'Install the same release on each host, and name it to the agent with a further --etcd-bin. "quorate hosts" shows what they have.',
});

/** The newest version that fits `wanted` and that every host offers, or why members on `versions` cannot go there. */
export function chooseVersion(
  wanted: string,
  offers: { host: string; versions: string[] }[],
  versions: string[],
): string | Reason {
  const running = versions.toSorted(byAge);
  const version = offers[0]?.versions
    .filter((it) => isVersion(it, wanted) && offers.every(({ versions }) => versions.includes(it)))
    .sort(byAge)
    .at(-1);
  if (version !== undefined) return objectionTo(version, running) ?? version;
  // Nobody should install a version only to be told that it is out of bounds.
  const unreachable = objectionTo(wanted.split('.').length === 3 ? wanted : `${wanted}.999`, running);
  if (unreachable) return { ...unreachable, message: unreachable.message.replace('.999', '') };
  return versionMissing(wanted, offers);
}

export function versionFor(wanted: string, { members, world }: Assessment): string | Reason {
  const offers = members.filter(isWanted).flatMap(({ host }) => {
    const hearing = world.host(host);
    return hearing.presence === 'online' ? { host, versions: hearing.report.etcdVersions } : [];
  });
  return chooseVersion(
    wanted,
    offers,
    members.flatMap(({ version }) => version ?? []),
  );
}
