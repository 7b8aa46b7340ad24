import type { Command } from 'commander';
import { doubtsAboutSet } from '../../../shared/apply/doubtful-settings.ts';
import { runChange } from '../change.ts';
import {
  allowDowntimeOption,
  type ChangeFlags,
  changeCommand,
  commaList,
  portOrOff,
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
    .option(
      '--metrics-port <port|off>',
      "serve etcd's /metrics and /health there, over plain HTTP",
      portOrOff,
    )
    .addOption(allowDowntimeOption())
    .action((cluster: string, flags: Flags) => {
      const { set, unset, metricsPort, allowDowntime } = flags;
      return runChange(flags, {
        cluster,
        warnings: doubtsAboutSet(set ?? []),
        doneLine: (hosts) => `Restarted ${hosts}.`,
        send: (quorate, common, options) =>
          quorate.send(cluster, 'restart', { ...common, set, unset, metricsPort, allowDowntime }, options),
      });
    });
