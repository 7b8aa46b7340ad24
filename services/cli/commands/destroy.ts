import type { Command } from 'commander';
import { UsageError } from '../../../shared/contracts/errors.ts';
import { runChange } from '../change.ts';
import { type ChangeFlags, changeCommand } from '../flags.ts';

export const destroy = (program: Command) =>
  changeCommand(program, 'destroy <cluster>')
    .description('stop a cluster for good; the data is set aside on its hosts, not deleted')
    .option('--yes', 'confirm it')
    .action((cluster: string, flags: ChangeFlags & { yes?: boolean }) => {
      if (!flags.yes && !flags.dryRun) {
        throw new UsageError(
          `this stops every member of ${cluster}, and its clients lose it`,
          'If that is what you want, add --yes.',
        );
      }
      return runChange(flags, {
        outcome: `${cluster.toLowerCase()} is destroyed.`,
        async send(quorate, common, options) {
          const { incarnation } = await quorate.cluster(cluster, options);
          return quorate.send(cluster, 'destroy', { ...common, confirm: incarnation }, options);
        },
      });
    });
