import { LONGEST_WRITE_MS } from '../fakes/disk.ts';
import type { Damage } from '../faults.ts';
import type { Command, Operator } from '../operator.ts';
import type { World } from '../world.ts';
import { judgeSplitBrain } from './split-brain.ts';
import { onLog } from './truth.ts';

/**
 * Checks that a cluster bootstraps once, that no id starts twice on an empty disk, and that nothing is removed or set
 * aside on a guess.
 */
export function judgeIdentity(world: World, operator: Operator, damage: Damage) {
  judgeSplitBrain(world, damage);
  const born = new Set<string>();
  const bootstrapped = new Set<string>();
  const commands: Command[] = [];
  operator.watchers.push({ sending: (command) => commands.push(command) });

  onLog(world, ({ incarnation, events = [] }) => {
    if (!events.some(({ type }) => type === 'cluster.bootstrapped')) return;
    if (bootstrapped.has(incarnation) && damage.logLostAt === undefined)
      world.violate('a cluster bootstraps once', incarnation);
    bootstrapped.add(incarnation);
  });

  /**
   * The members by etcd id. `dismissed` means that a person asked to remove this member, or that it was dropped as a
   * learner.
   */
  const members = new Map<
    string,
    { member: string; host: string; voter: boolean; dismissed?: boolean; kept?: boolean }
  >();
  const byIncarnation = (member: string) => [...members.values()].filter((it) => it.member === member);
  /**
   * Whether a member's host moved before the log showed the member running. A founder's id is valid only for its first
   * address.
   */
  const hasMovedUnheard = ({ member, host }) =>
    world.hosts.get(host).hasMoved &&
    !world.broker.entries.some(
      ({ subject, body }) => /\.(started|voter)$/.test(subject) && body.includes(member),
    );
  onLog(world, ({ cluster, by, events = [] }) => {
    const { target, verb, body = {} } = commands.find((command) => command.by === by) ?? {};
    const unnamed = [...world.hosts.keys()].filter((host) => !body.hosts?.includes(host));
    const named =
      (target === cluster && { remove: body.hosts, replace: [body.old], members: unnamed }[verb]) || [];
    // `judgeAutopilot` checks the grounds for an automatic replacement.
    const isReplacement = events.some(({ type }) => type === 'autopilot.acted');
    for (const event of events) {
      const listed =
        event.type === 'membership.admitted'
          ? [{ ...event, learner: true }]
          : (event.founders ?? event.members);
      for (const { member, host, memberId, id = memberId, learner } of listed ?? [])
        members.set(id, { ...members.get(id), member, host, voter: !learner });
      for (const known of byIncarnation(event.member)) {
        if (event.type === 'membership.promoted') known.voter = true;
        // A learner's promotion may still take effect after the learner has been dropped.
        if (
          event.type === 'membership.unwanted' &&
          (named.includes(known.host) || isReplacement || !known.voter || hasMovedUnheard(known))
        )
          Object.assign(known, { dismissed: true, kept: false });
        if (event.type === 'membership.kept') known.kept = true;
      }
    }
  });

  world.watchers.push({
    wroteBeneathMount({ name, unmountedAt }) {
      // No check can see a volume go while the write that follows it is already under way.
      if (world.time.now - unmountedAt > LONGEST_WRITE_MS)
        world.violate('nothing is written beneath a missing mount', name);
    },
    startedEmpty({ name }, memberId) {
      if (born.has(memberId))
        world.violate('an empty disk never starts under an old identity', `${name} as ${memberId}`);
      born.add(memberId);
    },
    serving: (_, { node }) => born.add(node.id),
    calling(_, { kind, clusterId, target }) {
      const entry = world.network.groups.get(clusterId).entryOf(target);
      if (kind !== 'remove' || entry?.learner !== false) return;
      const { host, member, dismissed, kept } = members.get(target);
      // A log that has lost its tail may not know that the removal has begun, or that it was called off.
      const isAsked = dismissed && (!kept || damage.logLostAt !== undefined);
      // A founder that never ran has nothing to lose, and cannot start on another machine or address.
      const { volume, running } = world.hosts.get(host);
      const beyondRepair = born.has(target)
        ? !volume.get(member)?.wal || volume.get(member).copy.flaw || running.get(member)?.filesDeleted
        : damage.hosts.has(host);
      if (!isAsked && !beyondRepair) world.violate('nothing is removed unasked', `the voter on ${host}`);
    },
    settingAside({ name }, { cluster, incarnation }, { wal }) {
      // The founder of a restore that was called off has data, and has never run.
      const listed = born.has(wal?.memberId) && world.network.groups.get(wal.clusterId).entryOf(wal.memberId);
      if (!listed || listed.learner) return;
      const ends = ({ target, body }: Command) =>
        target === cluster &&
        (body.confirm === incarnation || (body.keep ?? wal.clusterId) !== wal.clusterId);
      if (!commands.some(ends))
        world.violate('data is set aside only after removal', `${name} of ${cluster}`);
    },
  });
}
