import type { Command } from 'commander';
import type { OperationView } from '../../../shared/contracts/views.ts';
import { escapeControls } from '../../../shared/terminal/print.ts';
import { changeCluster } from '../change.ts';
import { allowDowntimeOption, type ChangeFlags, changeCommand } from '../flags.ts';

const versionCommand = (verb: 'upgrade' | 'downgrade', target: string) => (program: Command) =>
  changeCommand(program, `${verb} <cluster>`)
    .description(`take a snapshot, then move the members to ${target} etcd one at a time`)
    .requiredOption('--to <version>', 'such as 3.6 or 3.6.18, among those that the hosts offer')
    .addOption(allowDowntimeOption())
    .action((cluster: string, flags: ChangeFlags & { to: string; allowDowntime?: boolean }) => {
      const { to, allowDowntime } = flags;
      const doneLine = (hosts: string, { members }: OperationView) =>
        `etcd ${escapeControls(members[0]?.version ?? to)} runs on ${hosts}.`;
      return changeCluster(flags, cluster, verb, { to, allowDowntime }, { doneLine });
    });

export const upgrade = versionCommand('upgrade', 'a newer');
export const downgrade = versionCommand('downgrade', 'an older');
