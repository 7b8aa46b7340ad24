import { join } from 'node:path';
import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import type { EtcdStatus } from '../../../../shared/contracts/report.ts';
import { bytes } from '../../../../shared/runtime/words.ts';
import { hasRaftLog } from '../../etcd/data-folder.ts';
import { FIRST_START_BYTES, readFreeSpace } from '../disk.ts';
import { followLinks } from '../mounts/paths.ts';
import { type AgentOptions, agentPaths, dataRoot } from '../options.ts';
import type { Check } from './check.ts';

const MIB = 2 ** 20;

/** With less free space than this, a running member may exit at any write, so it is not stopped for a restart. */
const RUNNING_BYTES = 16 * MIB;
/** The raft log keeps growing during a defragmentation, one whole file at a time. */
const DEFRAG_SPARE_BYTES = 64 * MIB;
const FILES_NEEDED = 16;

/** Rounds up to a power of two, because free space changes constantly and each new message causes a report. */
export const lessThan = (freeBytes: number): string =>
  `less than ${bytes(2 ** Math.max(20, Math.floor(Math.log2(freeBytes)) + 1))}`;

export const checkRoom: Check = async ({ options }, assignment) => {
  const { host, etcdDir } = options;
  const root = dataRoot(options, assignment);
  const folder = assignment ? agentPaths(options).data(assignment) : etcdDir;
  const needed = (await hasRaftLog(folder)) ? RUNNING_BYTES : FIRST_START_BYTES;
  const room = await readFreeSpace(root === etcdDir ? folder : root);
  if (room.bytes >= needed && room.files >= FILES_NEEDED) return undefined;
  const free = room.bytes < MIB ? 'no room' : `only ${Math.floor(room.bytes / MIB)} MiB free`;
  const lack = room.bytes < needed ? `${free}, and etcd needs ${bytes(needed)}` : 'no inodes left';
  return {
    code: 'disk-full',
    host,
    message: `the disk under ${root} on ${host} has ${lack}`,
    hint: `Make room or grow the volume, and Quorate goes on by itself. Data of former members lies in ${join(etcdDir, 'set-aside')}: quorate set-aside list --host ${host}`,
  };
};

/** Skips the check if there is a raft log: etcd can start on it with no room, and staying down may cost a quorum. */
export const checkRoomToStart: Check = async (context, assignment) =>
  assignment && (await hasRaftLog(agentPaths(context.options).data(assignment)))
    ? undefined
    : checkRoom(context, assignment);

/** etcd copies the data in use to a second file before it deletes the first, and some versions exit if that fails. */
export async function checkRoomToDefrag(
  options: AgentOptions,
  assignment: Assignment,
  { dbBytes, dbBytesInUse = dbBytes }: EtcdStatus,
): Promise<Reason | undefined> {
  const { host } = options;
  const root = dataRoot(options, assignment);
  const needed = dbBytesInUse + DEFRAG_SPARE_BYTES;
  if (
    (await readFreeSpace(await followLinks(join(agentPaths(options).data(assignment), 'member', 'snap'))))
      .bytes >= needed
  )
    return undefined;
  return {
    code: 'no-room-to-defrag',
    host,
    message: `the disk under ${root} on ${host} has less than the ${bytes(needed)} free that a defragmentation needs`,
    hint: `Make room or grow the volume, and it goes on by itself. To call it off: quorate cancel ${assignment.cluster}`,
  };
}
