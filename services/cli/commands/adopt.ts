import type { Command } from 'commander';
import { changeCluster } from '../change.ts';
import { type ChangeFlags, changeCommand } from '../flags.ts';

export const adopt = (program: Command) =>
  changeCommand(program, 'adopt <cluster>')
    .description('take a cluster over as its hosts know it, after the event log has lost its record')
    .option(
      '--keep <cluster-id>',
      'the etcd cluster to go on with, if the hosts hold several under this name, or only an unfinished restore',
    )
    .action((cluster: string, flags: ChangeFlags & { keep?: string }) =>
      changeCluster(flags, cluster, 'adopt', { keep: flags.keep }, { showEndpoints: true }),
    );
