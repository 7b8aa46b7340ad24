import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import type { Command } from 'commander';
import { escapeControls, print, printJson } from '../../../shared/terminal/print.ts';
import { requireIdentity } from '../../agent/host/agent-folder.ts';
import type { StoppedMember } from '../../agent/host/stop.ts';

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
  process.setgid?.(gid);
  process.setuid?.(uid);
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
