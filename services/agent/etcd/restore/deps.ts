import { dirname } from 'node:path';
import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import { WORKING_BYTES } from '../../../../shared/operations/recover/room.ts';
import type { Log } from '../../../../shared/runtime/runtime.ts';
import { bytes } from '../../../../shared/runtime/words.ts';
import { lessThan } from '../../host/checks/room.ts';
import { readFreeSpace } from '../../host/disk.ts';
import { type AgentOptions, agentPaths } from '../../host/options.ts';
import type { Program } from '../binaries/installed.ts';
import type { Scratch } from './scratch.ts';
import type { RestoreTools } from './tools.ts';

/** What restoring and salvaging need from the rest of the agent. */
export interface AgentServices {
  options: AgentOptions;
  log: Log;
  /** Throws unless the volume for members' data is mounted. */
  claimVolume(): Promise<void>;
  /** Returns the etcd program with which this member would be started. */
  binaryFor(assignment: Assignment): Promise<{ path: string; version: string } | Reason>;
  /** Lists all the etcd programs that run on this host. */
  programs(): Promise<Program[]>;
}

export interface RestoreDeps extends AgentServices {
  tools: RestoreTools;
  scratch: Scratch;
}

/**
 * Checks that the disk has room for files of this size and for an etcd to run on them. It first removes what a killed
 * agent left behind.
 */
export async function checkDiskSpace(
  { options, scratch }: RestoreDeps,
  assignment: Assignment,
  fileBytes: number,
  purpose: string,
): Promise<Reason | undefined> {
  const { host, etcdDir } = options;
  await scratch.removeUnused();
  const [room, needed] = [await readFreeSpace(etcdDir), fileBytes + WORKING_BYTES];
  if (room.bytes >= needed) return undefined;
  const aside = dirname(agentPaths(options).setAside(assignment));
  return {
    code: 'disk-full',
    host,
    message: `the disk under ${etcdDir} on ${host} has ${lessThan(room.bytes)} free, and ${purpose} needs ${bytes(needed)}`,
    hint: `Make room or grow the volume, and Quorate goes on by itself. Data of former members lies in ${aside}.`,
  };
}
