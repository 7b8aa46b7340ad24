import type { Command } from 'commander';
import { doubtsAboutSet } from '../../../shared/apply/doubtful-settings.ts';
import { changeCluster } from '../change.ts';
import {
  allowDowntimeOption,
  type ChangeFlags,
  changeCommand,
  commaList,
  metricsPortOption,
  repeated,
} from '../flags.ts';

interface Flags extends ChangeFlags {
  set?: string[];
  unset?: string[];
  metricsPort?: number;
  allowDowntime?: boolean;
}

export const restart = (program: Command) =>
  changeCommand(program, 'restart <cluster>')
    .description('restart the members one at a time, the leader last, with other settings if any are given')
    .option(
      '--set <flag=value>',
      'a new or changed flag of etcd, or GOGC, GOMEMLIMIT or GOMAXPROCS; may be repeated',
      repeated,
    )
    .option('--unset <flag>', 'a setting to drop; may be repeated', commaList)
    .addOption(metricsPortOption())
    .addOption(allowDowntimeOption())
    .action((cluster: string, flags: Flags) => {
      const { set, unset, metricsPort, allowDowntime } = flags;
      const body = { set, unset, metricsPort, allowDowntime };
      return changeCluster(flags, cluster, 'restart', body, {
        warnings: doubtsAboutSet(set ?? []),
        doneLine: (hosts) => `Restarted ${hosts}.`,
      });
    });
