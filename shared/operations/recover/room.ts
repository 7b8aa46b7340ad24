import type { Reason } from '../../contracts/errors.ts';
import type { Decision } from '../../contracts/events.ts';
import { currentReport, type PlannerInput } from '../../domain/model/planner-input.ts';
import { quorumSize } from '../../domain/model/state.ts';
import { bytes } from '../../runtime/words.ts';

/** etcd reserves two raft log files of 64 MB each, and grows its database in steps of 16 MiB. */
export const WORKING_BYTES = 144 * 2 ** 20;

interface Needs {
  /** The estimated size of the salvaged snapshot, or 0 if the survivor's agent does not report it. */
  snapshotBytes: number;
  /** Why the hosts lack the disk space to salvage or to restore it. */
  objection: Reason | undefined;
}

/**
 * Returns the disk space that a recovery needs, from the hosts' answers to a probe, or undefined for any other
 * decision.
 */
export function recoveryNeeds({ cluster, events }: Decision, input: PlannerInput): Needs | undefined {
  const salvage = events.find((event) => event.type === 'snapshot.ordered')?.order.salvage;
  const founders = events.find((event) => event.type === 'restore.requested')?.founders;
  if (!salvage || !founders) return undefined;

  const hostDisk = (host: string) =>
    currentReport(host, input)?.members.find((it) => it.cluster === cluster && it.position)?.position?.disk;
  const checkDiskSpace = (host: string, fileBytes: number, purpose: string): Reason[] => {
    const [freeBytes, needed] = [hostDisk(host)?.freeBytes ?? Infinity, fileBytes + WORKING_BYTES];
    if (freeBytes >= needed) return [];
    const message = `the disk under the data of ${cluster} on ${host} has ${bytes(freeBytes)} free, and ${purpose} needs ${bytes(needed)}`;
    return [
      {
        code: 'disk-full',
        host,
        message,
        hint: 'Nothing was changed. Make room or grow the volume, and run it again.',
      },
    ];
  };

  const { dbBytes = 0, dataBytes = 0 } = hostDisk(salvage.host) ?? {};
  const [toCopy] = checkDiskSpace(salvage.host, dataBytes, 'a copy of that data');
  // A host stores the snapshot as it arrives, and the restore tool's copy of it. A minority without room catches up
  // later.
  const toRestore = founders.flatMap(({ host }) => checkDiskSpace(host, 2 * dbBytes, 'restoring that data'));
  const canStart = founders.length - toRestore.length >= quorumSize(founders.length);
  return { snapshotBytes: dbBytes, objection: toCopy ?? (canStart ? undefined : toRestore[0]) };
}
