import type { Command } from 'commander';
import { escapeControls } from '../../../shared/terminal/print.ts';
import { runChange } from '../change.ts';
import { type ChangeFlags, changeCommand } from '../flags.ts';

export const cancel = (program: Command) =>
  changeCommand(program, 'cancel <cluster>')
    .description(
      'call off a restart, upgrade, defrag or snapshot, or a restore or recovery that has not yet taken over',
    )
    .action((cluster: string, flags: ChangeFlags) =>
      runChange(flags, {
        cluster,
        changeLines: (before, after) =>
          before.operations
            .filter(({ id }) => !after.operations.some((it) => it.id === id))
            .map(({ kind, id }) => `Called off ${escapeControls(kind)} ${id}.`),
        send: (quorate, common, options) => quorate.send(cluster, 'cancel', common, options),
      }),
    );
