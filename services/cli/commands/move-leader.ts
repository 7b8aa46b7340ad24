import type { Command } from 'commander';
import { runChange } from '../change.ts';
import { type ChangeFlags, changeCommand } from '../flags.ts';

export const moveLeader = (program: Command) =>
  changeCommand(program, 'move-leader <cluster> <host>')
    .description('make the voter on a host the leader, until the next election')
    .action((cluster: string, to: string, flags: ChangeFlags) =>
      runChange(flags, {
        cluster,
        doneLine: (host) => `Moved leadership to ${host}.`,
        send: (quorate, common, options) => quorate.send(cluster, 'move-leader', { ...common, to }, options),
      }),
    );
