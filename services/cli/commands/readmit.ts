import type { Command } from 'commander';
import { UsageError } from '../../../shared/contracts/errors.ts';
import { listSome } from '../../../shared/runtime/words.ts';
import { readCredentials } from '../../../shared/sdk/credentials.ts';
import { print, printJson, printWarnings } from '../../../shared/terminal/print.ts';
import { type ClientFlags, clientCommand, commaList, paths } from '../flags.ts';
import { withClient } from '../session.ts';

interface Flags extends ClientFlags {
  all?: boolean;
  except?: string[];
  file?: string[];
  dryRun?: boolean;
}

async function run(names: string[], flags: Flags): Promise<void> {
  const { all, except, dryRun } = flags;
  const files = await Promise.all((flags.file ?? []).map(readCredentials));
  if (!all && names.length + files.length === 0)
    throw new UsageError(
      'say whom to readmit',
      'Name them, or pass --all. "quorate access list" shows who is held.',
    );
  const result = await withClient(flags, (quorate, signal) =>
    quorate.access.readmit({ names, all, except, files, dryRun }, { signal }),
  );
  const { readmitted, revoked, held, warnings } = result;
  printWarnings(warnings);
  if (flags.json) return printJson(result);
  const line = (title: string, whom: string[]) => (whom.length > 0 ? [`${title}: ${whom.join(', ')}`] : []);
  print(
    ...(readmitted.length > 0
      ? line(dryRun ? 'Would readmit' : 'Readmitted', readmitted)
      : ['There is nobody to readmit.']),
    ...line(dryRun ? 'Would revoke' : 'Revoked', revoked),
    ...(held.length > 0 ? [`Still held: ${listSome(held)}. Readmit or revoke each by name.`] : []),
  );
}

export const readmit = (parent: Command) =>
  clientCommand(parent, 'readmit [names...]')
    .description('after a restore of the server, let hosts and people in again with the files that they have')
    .option('--all', 'every name that the backup has, and every host that has tried to connect')
    .option(
      '--except <names>',
      'revoke these instead: whoever was revoked after the backup, or was rotated and is not given as --file',
      commaList,
    )
    .option(
      '--file <file>',
      "let this credentials file in, in place of the backup's for its name; may be repeated",
      paths,
    )
    .option('--dry-run', 'show who would be let in, and change nothing')
    .action(run);
