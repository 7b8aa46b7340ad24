import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import { errorMessage } from '../../../../shared/contracts/errors.ts';
import { readLogStamp, readPosition } from '../../../../shared/etcd/storage/raft-log.ts';
import { allowingForBuffers } from '../../../../shared/service/heap.ts';
import { agentPaths } from '../../host/options.ts';
import type { Position, Restorer } from '../../snapshots/restorer.ts';
import { inspectData } from '../data-folder.ts';
import type { AgentServices } from './deps.ts';
import { measureDiskUsage } from './disk-usage.ts';
import { planRestore, restoreSnapshot } from './restore.ts';
import { salvage } from './salvage.ts';
import { Scratch } from './scratch.ts';
import { RestoreTools } from './tools.ts';
import { verifySnapshot } from './verify.ts';

/** Restores and salvages on this host's disks, with etcd's own programs. It first removes what an earlier run left. */
export function systemRestorer(services: AgentServices): Restorer {
  const { options, log } = services;
  const deps = { ...services, tools: new RestoreTools(options), scratch: new Scratch(options) };
  deps.scratch
    .removeUnused()
    .catch((error) => log.warn(`cannot clear up after a restore: ${errorMessage(error)}`));

  /**
   * The positions are cached, because every probe of a cluster without a quorum asks for one, and its logs do not
   * change.
   */
  const positions = new Map<string, { stamp: string; position: Promise<Position> }>();
  async function readMemberPosition(assignment: Assignment): Promise<Position | undefined> {
    const folder = agentPaths(options).data(assignment);
    const data = await inspectData(folder, assignment);
    if (data.kind !== 'written' || data.memberId !== assignment.identity?.memberId) return undefined;
    const [stamp, known] = [await readLogStamp(folder), positions.get(folder)];
    const position = known?.stamp === stamp ? known.position : readPosition(folder);
    positions.set(folder, { stamp, position });
    return { ...(await position), disk: await measureDiskUsage(folder) };
  }

  return {
    tools: async () => (await deps.tools.list()).map(({ version, bumps }) => ({ version, bumps })),
    async checkRestore(assignment) {
      const plan = await planRestore(deps, assignment);
      return 'code' in plan ? plan : undefined;
    },
    restore: (assignment, snapshot, signal) =>
      restoreSnapshot(deps, assignment, allowingForBuffers(snapshot), signal),
    verify: (request, snapshot, signal) =>
      verifySnapshot(deps, request, allowingForBuffers(snapshot), signal),
    salvage: (assignment, signal) => allowingForBuffers(salvage(deps, assignment, signal)),
    position: (assignment) =>
      readMemberPosition(assignment).catch((error) => {
        positions.delete(agentPaths(options).data(assignment));
        log.warn({ cluster: assignment.cluster }, `cannot read the raft log: ${errorMessage(error)}`);
        return undefined;
      }),
  };
}
