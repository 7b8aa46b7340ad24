import type { Assignment } from '../../../shared/contracts/assignment.ts';
import type { SimHost } from '../fakes/host.ts';
import type { Damage } from '../faults.ts';
import type { World } from '../world.ts';
import { onLog } from './truth.ts';

/** Checks that nothing stops the members of a released cluster or moves their data. */
export function judgeRelease(world: World, damage: Damage) {
  const released = new Set<string>();
  onLog(world, ({ incarnation, events = [] }) => {
    if (events.some(({ type }) => type === 'cluster.released')) released.add(incarnation);
  });

  function judge(host: SimHost, { member, incarnation }: Assignment, what: string) {
    const { wal } = host.volume.get(member) ?? {};
    const listed = wal && world.network.groups.get(wal.clusterId).entryOf(wal.memberId);
    // If the log has lost the release, Quorate may still end a member whose agent never learnt of it.
    const known = damage.logLostAt === undefined || host.records.get(member).assignment.intent === 'release';
    if (released.has(incarnation) && listed && known)
      world.violate('a released member is left alone', `${host.name} ${what}`);
  }

  world.watchers.push({
    stopping: (host, { assignment }) => judge(host, assignment, 'stops it'),
    settingAside: (host, assignment) => judge(host, assignment, 'sets its data aside'),
  });
}
