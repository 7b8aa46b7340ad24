import type { ClusterEvent } from '../../contracts/events.ts';
import type { SnapshotOrder } from '../../contracts/snapshots.ts';
import type { DecisionContext } from '../../domain/engine/request.ts';
import { snapshotId } from '../../domain/model/snapshot-schedule.ts';

export function orderSnapshot(
  cause: SnapshotOrder['cause'],
  { input, newId }: Pick<DecisionContext, 'input' | 'newId'>,
  salvage?: SnapshotOrder['salvage'],
): ClusterEvent & { type: 'snapshot.ordered' } {
  return { type: 'snapshot.ordered', order: { id: snapshotId(input.wall, newId()), cause, salvage } };
}
