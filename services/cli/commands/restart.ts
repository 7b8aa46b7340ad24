import type { Command } from 'commander';
import { Option } from 'commander';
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
  tls?: 'on';
  san?: string[];
  removeSan?: string[];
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
    .addOption(
      new Option('--tls <on>', 'turn TLS on, after which every client needs a certificate').choices(['on']),
    )
    .option(
      '--san <name>',
      'another name or address for the client ports, which alone needs no restart; may be repeated',
      commaList,
    )
    .option('--remove-san <name>', 'such a name to drop; may be repeated', commaList)
    .addOption(allowDowntimeOption())
    .action((cluster: string, flags: Flags) => {
      const { set, unset, metricsPort, allowDowntime, tls, san, removeSan } = flags;
      const body = { set, unset, metricsPort, allowDowntime, tls, san, removeSan };
      const changesOnlyNames = (san || removeSan) && !tls && !set && !unset && metricsPort === undefined;
      return changeCluster(flags, cluster, 'restart', body, {
        warnings: doubtsAboutSet(set ?? []),
        doneLine: (hosts) =>
          changesOnlyNames ? `The certificates of ${hosts} have the new names.` : `Restarted ${hosts}.`,
      });
    });
