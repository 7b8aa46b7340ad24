import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import { messageOf } from '../../../../shared/contracts/errors.ts';
import { positionIn, stampOf } from '../../../../shared/etcd/storage/raft-log.ts';
import { pathsOf } from '../../host/options.ts';
import type { Position, Restorer } from '../../snapshots/restorer.ts';
import { inspectData } from '../data-folder.ts';
import type { Lent } from './deps.ts';
import { diskUsageOf } from './disk-usage.ts';
import { meansFor, restoreSeed } from './restore.ts';
import { salvage } from './salvage.ts';
import { Scratch } from './scratch.ts';
import { Tools } from './tools.ts';

/** Restores and salvages on this host's disks, with etcd's own programs. It first clears up after an earlier run. */
export function systemRestorer(lent: Lent): Restorer {
  const { options, log } = lent;
  const workshop = { ...lent, tools: new Tools(options), scratch: new Scratch(options) };
  workshop.scratch.sweep().catch((error) => log.warn(`cannot clear up after a restore: ${messageOf(error)}`));

  /** Every probe of a cluster without quorum asks, while its logs stand still. */
  const positions = new Map<string, { stamp: string; position: Promise<Position> }>();
  async function positionOf(assignment: Assignment): Promise<Position | undefined> {
    const folder = pathsOf(options).data(assignment);
    const data = await inspectData(folder, assignment);
    if (data.kind !== 'written' || data.memberId !== assignment.identity?.memberId) return undefined;
    const [stamp, known] = [await stampOf(folder), positions.get(folder)];
    const position = known?.stamp === stamp ? known.position : positionIn(folder);
    positions.set(folder, { stamp, position });
    return { ...(await position), disk: await diskUsageOf(folder) };
  }

  return {
    tools: async () => (await workshop.tools.list()).map(({ version, bumps }) => ({ version, bumps })),
    async obstacle(assignment) {
      const means = await meansFor(workshop, assignment);
      return 'code' in means ? means : undefined;
    },
    restore: (assignment, snapshot, signal) => restoreSeed(workshop, assignment, snapshot, signal),
    salvage: (assignment, signal) => salvage(workshop, assignment, signal),
    position: (assignment) =>
      positionOf(assignment).catch((error) => {
        positions.delete(pathsOf(options).data(assignment));
        log.warn({ cluster: assignment.cluster }, `cannot read the raft log: ${messageOf(error)}`);
        return undefined;
      }),
  };
}
