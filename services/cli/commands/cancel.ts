import type { Command } from 'commander';
import { runChange } from '../change.ts';
import { type ChangeFlags, changeCommand } from '../flags.ts';

export const cancel = (program: Command) =>
  changeCommand(program, 'cancel <cluster>')
    .description('call off a restart, upgrade, defrag or snapshot, or a restore that has not yet taken over')
    .action((cluster: string, flags: ChangeFlags) =>
      runChange(flags, {
        cluster,
        send: (quorate, common, options) => quorate.send(cluster, 'cancel', common, options),
      }),
    );
