import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import type { EtcdStatus } from '../../../../shared/contracts/report.ts';
import { bytes } from '../../../../shared/domain/words.ts';
import { lessThan, roomAt } from '../checks/room.ts';
import type { AgentOptions } from '../options.ts';

/** What etcd takes where `quota-backend-bytes` is unset or 0. A negative one turns the quota off. */
const DEFAULT_QUOTA_BYTES = 2 * 2 ** 30;
const NEAR_FULL_PERCENT = 80;
/** The figure moves in steps, since each new message costs a report. */
const STEP_PERCENT = 5;
/** Room for the raft log to grow by eight files. A snapshot or a defragmentation needs the database's size again. */
const SPARE_BYTES = 512 * 2 ** 20;

const RECLAIM = 'Delete keys that are not needed, then run "etcdctl compact" and "etcdctl defrag"';

export function quotaWarning({ host, spec }: Assignment, { dbBytes }: EtcdStatus): Reason | undefined {
  const quota = Number(spec.settings['quota-backend-bytes']) || DEFAULT_QUOTA_BYTES;
  const percent = Math.min(100, Math.floor((dbBytes * 100) / quota / STEP_PERCENT) * STEP_PERCENT);
  if (percent < NEAR_FULL_PERCENT) return undefined;
  return {
    code: 'quota-near-full',
    host,
    message: `the database on ${host} has reached ${percent}% of its quota of ${bytes(quota)}`,
    hint: `At the quota etcd refuses all writes. ${RECLAIM}.`,
  };
}

export async function roomWarning(
  { host, etcdDir }: AgentOptions,
  { dbBytes }: EtcdStatus,
): Promise<Reason | undefined> {
  const room = await roomAt(etcdDir);
  if (room.bytes >= SPARE_BYTES + dbBytes) return undefined;
  return {
    code: 'disk-low',
    host,
    message: `the disk under ${etcdDir} on ${host} has ${lessThan(room.bytes)} free`,
    hint: 'etcd exits when its disk is full. Make room or grow the volume.',
  };
}
