import type { Assignment } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { diagnose } from '../etcd/diagnosis.ts';
import { readLastRun } from '../etcd/log.ts';
import type { Exit } from '../ports.ts';
import type { CheckContext } from './checks/check.ts';
import { checkFolder } from './checks/folder.ts';
import { checkRoom } from './checks/room.ts';
import { agentPaths } from './options.ts';

/** Explains why a member's etcd exited, from its log and from the state of the host. */
export async function explainExit(
  context: CheckContext,
  assignment: Assignment,
  exit: Exit,
  hasOomKilled: boolean,
): Promise<Reason> {
  const { host } = context.options;
  const file = agentPaths(context.options).log(assignment);
  const reason = diagnose(host, await readLastRun(file), exit, file, assignment.cluster);
  if (reason.code !== 'etcd-exited') return reason;
  if (exit.code !== undefined) {
    // If its log is on the full or read-only disk too, etcd cannot say why it exited.
    const cause = (await checkFolder(context, assignment)) ?? (await checkRoom(context, assignment));
    return cause ? { ...cause, message: `${cause.message}; ${reason.message}` } : reason;
  }
  // The signal is unknown for an etcd that an earlier run of the agent started.
  if (!hasOomKilled || (exit.signal ?? 'SIGKILL') !== 'SIGKILL') return reason;
  return {
    ...reason,
    message: `${reason.message}, just as the kernel's out-of-memory killer ended a process`,
    hint: `Its agent starts it again. Give ${host} more memory, or raise the limit of etcd's control group. Its log is ${file}`,
  };
}
