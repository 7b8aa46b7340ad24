import type { Command } from 'commander';
import type { ClusterView } from '../../../shared/contracts/views.ts';
import { escapeControls } from '../../../shared/terminal/print.ts';
import { changeCluster } from '../change.ts';
import { type ChangeFlags, changeCommand } from '../flags.ts';

const changeLines = (before: ClusterView, after: ClusterView): string[] =>
  before.operations
    .filter(({ id }) => !after.operations.some((it) => it.id === id))
    .map(({ kind, id }) => `Called off ${escapeControls(kind)} ${id}.`);

export const cancel = (program: Command) =>
  changeCommand(program, 'cancel <cluster>')
    .description(
      'call off a rollout, defrag, snapshot or import, or an early phase of a CA rotation, a switch to TLS, a restore or a recovery',
    )
    .action((cluster: string, flags: ChangeFlags) =>
      changeCluster(flags, cluster, 'cancel', {}, { changeLines }),
    );
