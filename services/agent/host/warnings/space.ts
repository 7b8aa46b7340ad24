import { type Assignment, memberSettings } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import type { EtcdStatus } from '../../../../shared/contracts/report.ts';
import { backendQuotaBytes } from '../../../../shared/contracts/settings.ts';
import { bytes } from '../../../../shared/runtime/words.ts';
import { shellQuote } from '../../../../shared/terminal/print.ts';
import { lessThan } from '../checks/room.ts';
import type { FreeSpace } from '../disk.ts';

const NEAR_FULL_PERCENT = 80;
/** Percentages are rounded to this step, because each new message causes a report. */
const STEP_PERCENT = 5;
/** Room for the raft log to grow by eight files. A snapshot or a defragmentation needs the database's size again. */
const SPARE_BYTES = 512 * 2 ** 20;

const AGENT_SPARE_BYTES = 4 * 2 ** 20;
/** etcd needs few inodes, but whatever is using them up will go on. */
const SPARE_INODES = { share: 0.05, least: 32, most: 10_000 };

/** etcd reuses free pages, so defragmenting is worth its pause only if they are both large and most of the file. */
const HEAVY = { unusedPercent: 50, unusedBytes: 100 * 2 ** 20, ofQuota: 0.25 };

export function fragmentationWarning(
  assignment: Assignment,
  { dbBytes, dbBytesInUse = dbBytes }: EtcdStatus,
): Reason | undefined {
  const { host, cluster } = assignment;
  const [unused, quota] = [dbBytes - dbBytesInUse, backendQuotaBytes(memberSettings(assignment))];
  const percent = Math.floor((unused * 100) / dbBytes / STEP_PERCENT) * STEP_PERCENT;
  const much = Math.min(HEAVY.unusedBytes, quota * HEAVY.ofQuota);
  if (unused < much || percent < HEAVY.unusedPercent) return undefined;
  return {
    code: 'database-fragmented',
    host,
    message: `the database on ${host} is fragmented: ${percent}% of its ${bytes(dbBytes)} is unused`,
    hint: `Unused space counts towards the quota. To give it back, one member at a time: quorate defrag ${cluster}`,
  };
}

export function quotaWarning(assignment: Assignment, { dbBytes }: EtcdStatus): Reason | undefined {
  const { host, cluster } = assignment;
  const quota = backendQuotaBytes(memberSettings(assignment));
  const percent = Math.min(100, Math.floor((dbBytes * 100) / quota / STEP_PERCENT) * STEP_PERCENT);
  if (percent < NEAR_FULL_PERCENT) return undefined;
  return {
    code: 'quota-near-full',
    host,
    message: `the database on ${host} has reached ${percent}% of its quota of ${bytes(quota)}`,
    hint: `At the quota etcd refuses all writes. Delete keys that are not needed, then run: quorate defrag ${cluster} --compact`,
  };
}

/** Ends a hint with the command that lists the largest folders on the disk under a folder. */
export const listLargest = (folder: string, measure = '-k'): string =>
  `run there: du ${measure} -x "$(stat -c %m ${shellQuote(folder)})" | sort -n | tail`;

export function roomWarning(
  host: string,
  folder: string,
  room: FreeSpace,
  dbBytes: number,
): Reason | undefined {
  if (room.bytes >= SPARE_BYTES + dbBytes) return undefined;
  return {
    code: 'disk-low',
    host,
    message: `the disk under ${folder} on ${host} has ${lessThan(room.bytes)} free`,
    hint: `etcd exits when its disk is full. Make room or grow the volume. To see what fills it, ${listLargest(folder)}`,
  };
}

/** The agent's own folder needs room only for records, certificates and etcd's log. */
export function agentRoomWarning(host: string, folder: string, room: FreeSpace): Reason | undefined {
  if (room.bytes >= AGENT_SPARE_BYTES) return undefined;
  return {
    code: 'disk-low',
    host,
    message: `the disk under ${folder}, the agent's folder on ${host}, has ${lessThan(room.bytes)} free`,
    hint: 'On a full disk the agent takes no new assignment and renews no certificate. Make room or grow the volume.',
  };
}

export function inodeWarning(
  host: string,
  folder: string,
  { files, allFiles }: FreeSpace,
): Reason | undefined {
  const { least, most, share } = SPARE_INODES;
  if (files >= Math.min(most, Math.max(least, allFiles * share))) return undefined;
  const left = files === 0 ? 'no inodes' : `fewer than ${10 ** `${files}`.length} of its ${allFiles} inodes`;
  return {
    code: 'inodes-low',
    host,
    message: `the disk under ${folder} on ${host} has ${left} left`,
    hint: `etcd exits when it cannot create a file. Delete files on that disk. To find them, ${listLargest(folder, '--inodes')}`,
  };
}
