import type { Command } from 'commander';
import { changeCluster } from '../change.ts';
import { allowDowntimeOption, type ChangeFlags, changeCommand } from '../flags.ts';

export const defrag = (program: Command) =>
  changeCommand(program, 'defrag <cluster>')
    .description('give unused space back, one member at a time, and clear a NOSPACE alarm if that makes room')
    .option('--compact', 'first drop all history but the current revision')
    .addOption(allowDowntimeOption())
    .action((cluster: string, flags: ChangeFlags & { compact?: boolean; allowDowntime?: boolean }) => {
      const { compact, allowDowntime } = flags;
      const doneLine = (hosts: string) => `Defragmented ${hosts}.`;
      return changeCluster(flags, cluster, 'defrag', { compact, allowDowntime }, { doneLine });
    });
