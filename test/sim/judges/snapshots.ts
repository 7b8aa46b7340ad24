import { parseSnapshot } from '../fakes/data.ts';
import type { Damage } from '../faults.ts';
import type { World } from '../world.ts';
import { findGroup, onLog } from './truth.ts';

/**
 * Checks that a snapshot reported as saved is stored and up to date, and that retention keeps what a person would miss.
 */
export function judgeSnapshots(world: World, damage: Damage) {
  /** The revision that had been acknowledged when each snapshot was ordered. */
  const owed = new Map<string, number>();
  onLog(world, ({ cluster, incarnation, events = [] }) => {
    for (const { type, order, snapshot } of events) {
      if (type === 'snapshot.ordered' && !order.salvage)
        owed.set(order.id, findGroup(world, incarnation)?.data.revision);
      if (type !== 'snapshot.saved') continue;
      const file = world.storage.find(cluster, snapshot.id);
      if (!file)
        world.violate('done means done', `snapshot ${snapshot.id} is called saved, and is not stored`);
    }
  });

  world.watchers.push({
    stored({ snapshot: { id, revision }, bytes }) {
      const held = parseSnapshot(bytes).revision;
      const due = Math.max(owed.get(id) ?? 0, revision ?? 0);
      if (held < due && damage.logLostAt === undefined)
        world.violate('a snapshot holds what was acknowledged', `${id} has revision ${held}, not ${due}`);
    },
    dropping({ cluster, snapshot: { id, cause, incarnation } }) {
      const others = world.storage.of(cluster).filter((it) => it.id !== id && it.incarnation === incarnation);
      if (cause !== 'schedule' || others.length === 0)
        world.violate('retention keeps the last snapshot, and all that were asked for', `${id} (${cause})`);
    },
  });
}
