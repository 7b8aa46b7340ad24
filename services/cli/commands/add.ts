import type { Command } from 'commander';
import { changeCluster } from '../change.ts';
import { awaitHostsOption, type ChangeFlags, changeCommand, commaList } from '../flags.ts';

interface Flags extends ChangeFlags {
  witness?: string[];
  awaitHosts?: boolean;
}

export const add = (program: Command) =>
  changeCommand(program, 'add <cluster>')
    .description('add members, one at a time, each as a learner first')
    .argument('<hosts...>', 'the hosts of the new members', commaList)
    .option(
      '--witness <host>',
      'one of the hosts that votes, but is no endpoint and does not stay leader',
      commaList,
    )
    .addOption(awaitHostsOption())
    .action((cluster: string, hosts: string[], flags: Flags) =>
      changeCluster(flags, cluster, 'add', { hosts, witnesses: flags.witness, awaitHosts: flags.awaitHosts }),
    );
