import type { Command } from 'commander';
import { changeCluster } from '../change.ts';
import { type ChangeFlags, changeCommand } from '../flags.ts';

export const moveLeader = (program: Command) =>
  changeCommand(program, 'move-leader <cluster> <host>')
    .description('make the voter on a host the leader, until the next election')
    .action((cluster: string, to: string, flags: ChangeFlags) => {
      const doneLine = (host: string) => `Moved leadership to ${host}.`;
      return changeCluster(flags, cluster, 'move-leader', { to }, { doneLine });
    });
