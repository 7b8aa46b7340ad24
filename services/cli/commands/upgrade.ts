import type { Command } from 'commander';
import { runChange } from '../change.ts';
import { allowDowntimeOption, type ChangeFlags, changeCommand } from '../flags.ts';
import { inert } from '../terminal.ts';

export const upgrade = (program: Command) =>
  changeCommand(program, 'upgrade <cluster>')
    .description('take a snapshot, then move the members to a newer etcd one at a time')
    .requiredOption('--to <version>', 'such as 3.5 or 3.5.16, among those that the hosts offer')
    .addOption(allowDowntimeOption())
    .action((cluster: string, flags: ChangeFlags & { to: string; allowDowntime?: boolean }) => {
      const { to, allowDowntime } = flags;
      return runChange(flags, {
        cluster,
        did: (hosts, { members }) => `etcd ${inert(members[0]?.version ?? to)} runs on ${hosts}.`,
        send: (quorate, common, options) =>
          quorate.send(cluster, 'upgrade', { ...common, to, allowDowntime }, options),
      });
    });
