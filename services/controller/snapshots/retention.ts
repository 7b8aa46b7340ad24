import { isProven, type Snapshot } from '../../../shared/contracts/snapshots.ts';
import { seedsInUse } from '../../../shared/domain/access/seeds.ts';
import { selectExpiredChanges } from '../../../shared/domain/model/restore-points.ts';
import { takenFrom } from '../../../shared/domain/model/snapshot-order.ts';
import { selectExpired, snapshotSchedule } from '../../../shared/domain/model/snapshot-schedule.ts';
import type { SnapshotDeps } from './deps.ts';

/**
 * Deletes a cluster's expired snapshots and changes. Call it only after `fresh` has been stored whole, since the older
 * ones may be corrupt. `inUse` has the ids that this server is working on.
 */
export async function applyRetention(
  { state, store }: SnapshotDeps,
  name: string,
  fresh: Snapshot,
  inUse: string[],
): Promise<void> {
  // A bucket that is only slow is waited for. One that fails still lets the unsent snapshots expire.
  const complete = await store
    .list(name, { complete: true })
    .catch((error) => (store.remote?.outage(name) ? undefined : Promise.reject(error)));
  const all = complete ?? (await store.list(name));
  // Another controller may just have begun a restore, or have been told to keep more snapshots.
  await state.catchUp();
  const cluster = state.fleet.clusters.get(name);
  if (!cluster || cluster.destroyed || cluster.incarnation !== fresh.incarnation) return;
  const { incarnation } = cluster;
  const schedule = snapshotSchedule(cluster);
  const proven = takenFrom(incarnation, all).filter(isProven).slice(0, 1);
  const needed = [...inUse, ...[fresh, ...proven, ...seedsInUse(cluster)].map(({ id }) => id)];
  const selectAmong = (snapshots: Snapshot[]) => selectExpired(snapshots, schedule, { incarnation, needed });

  for (const { id } of selectAmong(all).filter(({ pending }) => pending)) await store.remove(name, id);
  if (!complete) return;
  // What has yet to reach the bucket replaces nothing that is in it.
  const safe = all.filter(({ pending }) => !pending);
  const expired = selectAmong(safe);
  for (const { id } of expired) await store.remove(name, id);
  // Changes can reach the bucket before their base does.
  if (safe.length < all.length) return;
  const kept = safe.filter((snapshot) => !expired.includes(snapshot));
  const segments = await store.changes.list(name);
  await store.changes.remove(
    name,
    selectExpiredChanges(kept, segments, { keep: schedule.keep, incarnation }),
  );
}
