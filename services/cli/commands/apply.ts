import type { Command } from 'commander';
import type { ApplyFlags } from '../apply/run.ts';
import { allowDowntimeOption, awaitHostsOption, clientCommand, repeated, timeoutOption } from '../flags.ts';

const EXAMPLE = `
A file, in YAML or JSON:
  name: prod
  hosts: [a, b, c]
  witnesses: [c]
  version: "3.5"
  settings:
    quota-backend-bytes: 8589934592
  snapshots: { every: 6h, keep: 8 }

A key that is left out is left as it is, and so is a cluster. "quorate status CLUSTER --spec" prints such a file.`;

export const apply = (program: Command) =>
  clientCommand(program, 'apply')
    .description('form or change clusters until they are as a file describes them')
    .requiredOption('-f, --file <file>', 'YAML or JSON, or - for stdin; may be repeated', repeated)
    .addOption(awaitHostsOption())
    .addOption(allowDowntimeOption())
    .option('--dry-run', 'print the differences and the steps, and change nothing')
    .option('--no-wait', 'record what can start now, and return; exits 3 if something has to wait its turn')
    .addOption(timeoutOption())
    .addHelpText('after', EXAMPLE)
    .action(async (flags: ApplyFlags) => (await import('../apply/run.ts')).runApply(flags));
