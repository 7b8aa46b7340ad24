import { spawnSync } from 'node:child_process';
import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import type { Command } from 'commander';
import { errnoCode } from '../../../shared/contracts/errors.ts';
import { escapeControls, print, printJson } from '../../../shared/terminal/print.ts';
import { requireIdentity } from '../../agent/host/agent-folder.ts';
import type { StoppedMember } from '../../agent/host/stop.ts';
import { EXIT } from '../exit.ts';

export function stoppedLine(member: StoppedMember): string {
  const { cluster, etcdPid, successor, handoverError, unrecorded } = member;
  const handoverText = successor ? `, after handing leadership to ${successor}` : '';
  const noHandoverText = handoverError ? `, with no handover of leadership (${handoverError})` : '';
  const unrecordedText = unrecorded
    ? `. That could not be stored, so it will pass for a crash: ${unrecorded}`
    : '';
  return `${cluster}: etcd (pid ${etcdPid}) has stopped${handoverText}${noHandoverText}${unrecordedText}`;
}

/** Switches from root to the folder's owner, because the agent could not open records that root has written. */
async function switchToFolderOwner(dir: string): Promise<void> {
  if (process.geteuid?.() !== 0) return;
  const { uid, gid } = await stat(resolve(dir, 'agent.json'));
  try {
    process.setgid?.(gid);
    process.setuid?.(uid);
  } catch (error) {
    // A Node that is linked to the system's libuv, as Debian's is, refuses that. So the command runs again as that user.
    if (errnoCode(error) !== 'ERR_INVALID_STATE') throw error;
    if (uid === 0) return;
    const again = spawnSync(process.execPath, process.argv.slice(1), { uid, gid, stdio: 'inherit' });
    if (again.error) throw again.error;
    process.exit(again.status ?? EXIT.failed);
  }
}

export const agentStop = (agent: Command) =>
  agent
    .command('stop')
    .description(
      "stop this host's members for a shutdown, once its agent has ended; the next agent starts them",
    )
    .option('--dir <folder>', "the agent's folder")
    .option('--json', 'print the result as JSON')
    .action(async (_: unknown, command: Command) => {
      const flags = command.optsWithGlobals<{ dir: string; json?: boolean }>();
      const dir = resolve(flags.dir);
      const identity = await requireIdentity(dir);
      // This loads etcd3, which other commands do without. The folder's owner may not be allowed to read its files.
      const { stopMembers } = await import('../../agent/host/stop.ts');
      await switchToFolderOwner(dir);
      const stopped = await stopMembers(dir, identity);
      if (flags.json) printJson({ ok: true, stopped });
      else
        print(
          ...(stopped.length > 0 ? stopped.map(stoppedLine).map(escapeControls) : ['No member was running.']),
        );
    });
