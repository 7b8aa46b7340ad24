import { statfs } from 'node:fs/promises';
import { QuorateError } from '../../../../shared/contracts/errors.ts';
import { bytes } from '../../../../shared/runtime/words.ts';
import type { Priority } from '../store.ts';

const MIB = 1024 ** 2;

export interface Room {
  freeBytes: number;
  totalBytes: number;
}

export async function measureRoom(folder: string): Promise<Room> {
  const { bavail, blocks, bsize } = await statfs(folder);
  // Some network file systems report no size. There, only a failed write shows that the disk is full.
  return blocks === 0
    ? { freeBytes: Infinity, totalBytes: Infinity }
    : { freeBytes: bavail * bsize, totalBytes: blocks * bsize };
}

/** Snapshots leave a tenth of the disk free, within bounds, since the event log may be on the same disk. */
const reserveBytes = ({ totalBytes }: Room): number =>
  Math.min(4096 * MIB, Math.max(256 * MIB, totalBytes / 10));

/** Even an urgent snapshot leaves this much free, so that the rest of its operation can still be logged. */
const LEAST_RESERVE_BYTES = 16 * MIB;

export function checkRoom(folder: string, room: Room, neededBytes: number, { urgent }: Priority = {}): void {
  const reserve = urgent ? LEAST_RESERVE_BYTES : reserveBytes(room);
  if (room.freeBytes - neededBytes >= reserve) return;
  throw new QuorateError({
    code: 'snapshot-no-room',
    message: `${folder} on the server has ${bytes(room.freeBytes)} free; a snapshot needs ${bytes(neededBytes)} more, and ${bytes(reserve)} are kept for the event log`,
    hint: 'Free some room, run "quorate snapshot delete" on snapshots that you no longer need, or move --snapshot-dir to a larger disk.',
  });
}
