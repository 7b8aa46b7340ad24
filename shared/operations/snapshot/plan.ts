import type { ClusterEvent } from '../../contracts/events.ts';
import type { Rule } from '../../domain/engine/rule.ts';
import { buildSeed, highestRevision } from '../restore/seed.ts';

/** Records an ordered snapshot once a server has stored it. A salvaged snapshot becomes the seed of its recovery. */
export const recordSnapshot: Rule = (assessment) => {
  const { cluster, input } = assessment;
  for (const order of cluster.orders) {
    const snapshot = input.snapshotStatus(cluster.name)?.filled.find(({ id }) => id === order.id);
    if (!snapshot) continue;
    const saved: ClusterEvent = { type: 'snapshot.saved', snapshot };
    if (!order.salvage || !cluster.successor) return [saved];
    // A salvaged snapshot is the cluster's own data, so its revision is about the highest that has been seen.
    const salvaged = { ...snapshot, revision: snapshot.revision ?? highestRevision(assessment) };
    return [
      saved,
      { type: 'restore.seeded', seed: buildSeed(salvaged, cluster.successor.rewinds, assessment) },
    ];
  }
  return [];
};
