// What root has read for an agent that may not read it. Root writes it with the rights of the agent's user.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { errnoCode, Reason } from '../../../../shared/contracts/errors.ts';
import { readJsonIfIntact } from '../../../../shared/runtime/files.ts';
import { readRecords } from '../../host/agent-folder.ts';
import { agentPaths } from '../../host/options.ts';
import { isReleased } from '../../member/record.ts';
import { OldEtcd } from '../old-etcd.ts';
import { isAlive } from './end-process.ts';
import type { ProcessSummary } from './proc.ts';

const Finding = z.object({
  pid: z.int(),
  startId: z.string(),
  ports: z.array(z.int()),
  /** This is absent for a listener that is no etcd. */
  result: z.union([OldEtcd, Reason]).optional(),
});
export type Finding = z.infer<typeof Finding>;
const Findings = z.object({ v: z.literal(1), findings: z.array(Finding) });

export const importFolder = (dir: string): string => join(dir, 'import');
export const findingsPath = (dir: string): string => join(importFolder(dir), 'found.json');
export const programsFolder = (dir: string): string => join(importFolder(dir), 'programs');

/** Each process has a copy of its own, so that a copy never changes under the agent. */
export const programPath = (dir: string, { pid, startId }: Finding): string =>
  join(programsFolder(dir), `etcd-${pid}-${startId.replace('/', '-')}`);

/** With `hidepid`, /proc does not show another user's process, but the kernel still refuses to signal it. */
function isHidden(pid: number): boolean {
  try {
    if (!existsSync(`/proc/${pid}`)) process.kill(pid, 0);
    return false;
  } catch (error) {
    return errnoCode(error) === 'EPERM';
  }
}

/** Returns the findings whose processes still run. */
export async function readFindings(dir: string): Promise<Finding[]> {
  const current: Finding[] = [];
  for (const finding of (await readJsonIfIntact(findingsPath(dir), Findings))?.findings ?? [])
    if ((await isAlive(finding)) || isHidden(finding.pid)) current.push(finding);
  return current;
}

/** Tells the etcd that an agent runs from that of a released member, whose process looks the same. */
export async function isAgentsOwn(dir: string, { argv }: ProcessSummary): Promise<boolean> {
  const folder = argv.find((word) => word.startsWith('--data-dir='));
  const paths = agentPaths({ dir, etcdDir: '/' });
  return (await readRecords(dir)).some(
    (record) => !isReleased(record) && folder?.endsWith(paths.data(record.assignment)),
  );
}
