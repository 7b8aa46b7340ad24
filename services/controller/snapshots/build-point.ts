import * as z from 'zod';
import type { Point } from '../../../shared/contracts/changes.ts';
import { QuorateError, type Reason, Refused } from '../../../shared/contracts/errors.ts';
import type { Snapshot } from '../../../shared/contracts/snapshots.ts';
import { SnapshotAnswer } from '../../../shared/contracts/transfer.ts';
import type { ClusterCommand } from '../../../shared/operations/index.ts';
import { replaying } from '../../../shared/reasons/changes.ts';
import type { Task } from './task.ts';

/**
 * Returns the snapshot of the point in time that a command starts from. While that is being built, this throws
 * `snapshot-building`, so that the command does not hold up its cluster. Its sender then repeats it.
 */
export async function buildPoint(
  { submitTask }: { submitTask(task: Task): Promise<unknown> },
  { target, body }: ClusterCommand,
  { cluster = target, ...point }: Point & { cluster?: string | undefined; base?: string | undefined },
  by: string,
): Promise<{ snapshot: Snapshot; warnings: Reason[] }> {
  const task: Task = {
    verb: 'build',
    cluster,
    storeAs: target,
    request: { ...point, dryRun: body.dryRun },
    by,
  };
  const answer = z.union([Refused, SnapshotAnswer]).parse(await submitTask(task));
  if (!answer.ok) throw new QuorateError(answer.error);
  if (!answer.data) throw new QuorateError(answer.progress ?? replaying(cluster, 'it waits for its turn'));
  return { snapshot: answer.data, warnings: answer.warnings };
}
