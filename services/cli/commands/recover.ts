import type { Command } from 'commander';
import { DetailedError } from '../../../shared/contracts/errors.ts';
import { printWarnings } from '../../../shared/terminal/print.ts';
import { runChange } from '../change.ts';
import { acceptRewindOption, type ChangeFlags, changeCommand } from '../flags.ts';

interface Flags extends ChangeFlags {
  from?: string;
  acceptRewind?: boolean;
  yes?: boolean;
}

export const recover = (program: Command) =>
  changeCommand(program, 'recover <cluster>')
    .description('rebuild a cluster that has lost its quorum for good, from the data of a survivor')
    .option('--from <host>', 'the survivor (default: the one whose log is the most advanced)')
    .addOption(acceptRewindOption())
    .option('--yes', 'confirm it; without this it only says what may be lost')
    .action((cluster: string, flags: Flags) =>
      runChange(flags, {
        cluster,
        doneLine: (hosts) =>
          `Rebuilt ${cluster} on ${hosts}. Grow it back with: quorate add ${cluster} HOST…`,
        async send(quorate, common, options) {
          const { from, acceptRewind } = flags;
          const { incarnation } = await quorate.cluster(cluster, options);
          const body = { ...common, confirm: incarnation, from, acceptRewind };
          const preview = await quorate.send(cluster, 'recover', { ...body, dryRun: true }, options);
          if (flags.dryRun) return preview;
          const { warnings } = preview;
          printWarnings(warnings);
          if (!flags.yes) {
            const message = `this replaces ${cluster} with a new cluster, made from the data of one survivor`;
            const hint = 'If the missing members cannot be brought back, add --yes.';
            throw new DetailedError({ code: 'usage', message, hint }, { warnings });
          }
          const receipt = await quorate.send(cluster, 'recover', body, options);
          const newWarnings = receipt.warnings.filter(
            ({ message }) => !warnings.some((it) => it.message === message),
          );
          return flags.json ? receipt : { ...receipt, warnings: newWarnings };
        },
      }),
    );
