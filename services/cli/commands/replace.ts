import type { Command } from 'commander';
import { changeCluster } from '../change.ts';
import { type ChangeFlags, changeCommand } from '../flags.ts';

export const replace = (program: Command) =>
  changeCommand(program, 'replace <cluster> <old> <new>')
    .description('replace a member, live or dead; name one host twice to rebuild its member in place')
    .option('--await-hosts', 'accept a new host whose agent has not registered yet')
    .action(
      (cluster: string, old: string, successor: string, flags: ChangeFlags & { awaitHosts?: boolean }) =>
        changeCluster(flags, cluster, 'replace', { old, new: successor, awaitHosts: flags.awaitHosts }),
    );
