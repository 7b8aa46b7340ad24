import type { Damage } from '../faults.ts';
import type { Operator } from '../operator.ts';
import type { World } from '../world.ts';
import { onLog } from './truth.ts';

/** A cluster bootstraps once, no id starts twice on an empty disk, and nothing is removed or set aside on a guess. */
export function judgeIdentity(world: World, operator: Operator, damage: Damage) {
  const born = new Set<string>();
  const bootstrapped = new Set<string>();
  /** Hosts that the operator has asked to remove or replace, and clusters that they have ended or adopted. */
  const dismissed = new Set<string>();
  const ended = new Set<string>();

  operator.watchers.push({
    sending({ target, verb, body }) {
      for (const host of verb === 'remove' ? body.hosts : verb === 'replace' ? [body.old] : [])
        dismissed.add(host);
      if (verb === 'destroy' || body.keep) ended.add(target);
    },
  });

  onLog(world, ({ incarnation, events = [] }) => {
    if (!events.some(({ type }) => type === 'cluster.bootstrapped')) return;
    if (bootstrapped.has(incarnation) && damage.logLostAt === undefined)
      world.violate('a cluster bootstraps once', incarnation);
    bootstrapped.add(incarnation);
  });

  const evicted = new Set<string>();
  onLog(world, ({ events = [] }) => {
    for (const { type, host, evictions } of events)
      if (type === 'membership.wanted' && evictions > 0) evicted.add(host);
  });

  const hostOf = new Map<string, string>();
  world.watchers.push({
    wroteBeneathMount: ({ name }) => world.violate('nothing is written beneath a missing mount', name),
    startedEmpty({ name }, memberId) {
      if (born.has(memberId))
        world.violate('an empty disk never starts under an old identity', `${name} as ${memberId}`);
      born.add(memberId);
      hostOf.set(memberId, name);
    },
    calling(_, { kind, clusterId, target }) {
      const entry = world.network.groups.get(clusterId).entryOf(target);
      if (kind !== 'remove' || !entry) return;
      const host = hostOf.get(target) ?? entry.name;
      // A learner that never started has no name, and one that is dead may be made to give way.
      const excused = entry.learner || dismissed.has(host) || damage.hosts.has(host) || evicted.has(host);
      if (!excused) world.violate('nothing is removed unasked', `the voter on ${host}`);
    },
    settingAside({ name }, { cluster }, { wal }) {
      const listed = wal && world.network.groups.get(wal.clusterId).entryOf(wal.memberId);
      if (listed && !listed.learner && !ended.has(cluster))
        world.violate('data is set aside only after removal', `${name} of ${cluster}`);
    },
  });
}
