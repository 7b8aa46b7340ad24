import type { ClusterView } from '../../../shared/contracts/views.ts';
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
    dropping(file) {
      const {
        cluster,
        snapshot: { id, cause, incarnation },
      } = file;
      const others = world.storage.of(cluster).filter((it) => it.id !== id && it.incarnation === incarnation);
      const isProven = ({ verification }) => verification && !verification.failure;
      if (isProven(file) && !others.some(isProven))
        world.violate('retention keeps the last proven snapshot', id);
      if (cause !== 'schedule' || others.length === 0)
        world.violate('retention keeps the last snapshot, and all that were asked for', `${id} (${cause})`);
    },
  });
}

/** For each cluster's data, the revision that had been acknowledged when the cluster was first seen to be at rest. */
const owedChanges = new WeakMap<object, number>();

/** Returns why a cluster that has come to rest could not be restored to what it held then, if so. */
export function checkChangesSaved(
  world: World,
  { name, incarnation, clusterId, snapshots, autopilot }: ClusterView,
) {
  const { data } = world.network.groups.get(clusterId);
  if (!owedChanges.has(data)) owedChanges.set(data, data.revision);
  const isWanted = snapshots.schedule.everyMs > 0 && autopilot.policy.continuousBackup;
  if (!isWanted || world.storage.roomBytes < Infinity) return undefined;
  const bases = world.storage.of(name).filter((it) => it.incarnation === incarnation);
  let reached = Math.max(...bases.map(({ lastRevision }) => lastRevision));
  for (const { first, last } of world.storage.segments
    .filter((it) => it.incarnation === incarnation)
    .sort((a, b) => a.first - b.first))
    if (first <= reached + 1) reached = Math.max(reached, last);
  return reached >= owedChanges.get(data)
    ? undefined
    : `${name} is saved up to revision ${reached}, and not ${owedChanges.get(data)}`;
}
