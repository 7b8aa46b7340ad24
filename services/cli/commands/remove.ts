import type { Command } from 'commander';
import { changeCluster } from '../change.ts';
import { type ChangeFlags, changeCommand, commaList } from '../flags.ts';

export const remove = (program: Command) =>
  changeCommand(program, 'remove <cluster>')
    .description('remove members, or call off their joins; their data is set aside')
    .argument('<hosts...>', 'the hosts of the members', commaList)
    .action((cluster: string, hosts: string[], flags: ChangeFlags) =>
      changeCluster(flags, cluster, 'remove', { hosts }),
    );
