import type { Command } from 'commander';
import { DetailedError, QuorateError, UsageError } from '../../../shared/contracts/errors.ts';
import { Id, Name } from '../../../shared/contracts/names.ts';
import type { SetAsideFolder } from '../../../shared/contracts/set-aside.ts';
import { bytes, count } from '../../../shared/runtime/words.ts';
import { escapeControls, print, printJson, printWarnings, table } from '../../../shared/terminal/print.ts';
import { type ClientFlags, clientCommand, parsedBy } from '../flags.ts';
import { whoAmI, withClient } from '../session.ts';

interface DeleteFlags extends ClientFlags {
  yes?: boolean;
  dryRun?: boolean;
}

const folderRow = ({ cluster, host, member, bytes: size, at, path }: SetAsideFolder): string[] => [
  cluster,
  host,
  member,
  bytes(size),
  at.replace(/\.\d+Z$/, 'Z'),
  escapeControls(path),
];

async function list(cluster: string | undefined, flags: ClientFlags & { host?: string }): Promise<void> {
  const { folders, unanswered } = await withClient(flags, (quorate, signal) =>
    quorate.setAside.list({ cluster, host: flags.host, signal }),
  );
  if (flags.json) return printJson({ ok: true, folders, unanswered });
  const total = bytes(folders.reduce((sum, folder) => sum + folder.bytes, 0));
  const heading = ['CLUSTER', 'HOST', 'MEMBER', 'SIZE', 'SET ASIDE', 'PATH'];
  const where = flags.host ?? (unanswered.length > 0 ? 'the hosts that answered' : 'any host');
  if (folders.length === 0) print(`No data${cluster ? ` of ${cluster}` : ''} is set aside on ${where}.`);
  else
    print(...table([heading, ...folders.map(folderRow)]), `${total} in ${count(folders.length, 'folder')}.`);
  printWarnings([...folders.flatMap(({ warnings }) => warnings), ...unanswered]);
}

function remove(
  cluster: string,
  host: string,
  member: string | undefined,
  flags: DeleteFlags,
): Promise<void> {
  const { dryRun = false } = flags;
  if (!flags.yes && !dryRun) {
    throw new UsageError(
      `this deletes ${member ? `the data of the member ${member}` : 'all set-aside data'} of ${cluster} on ${host} for good`,
      'If that is what you want, add --yes. To see what would be deleted, add --dry-run.',
    );
  }
  return withClient(flags, async (quorate, signal) => {
    const members = member
      ? [member]
      : (await quorate.setAside.list({ cluster, host, signal })).folders.map((folder) => folder.member);
    const folders: SetAsideFolder[] = [];
    for (const each of members) {
      const { folder } = await quorate.setAside
        .delete(cluster, host, each, { dryRun, by: whoAmI(), signal })
        .catch((error) => {
          throw error instanceof QuorateError ? new DetailedError(error.toJSON(), { folders }) : error;
        });
      if (!folder) continue;
      folders.push(folder);
      if (flags.json) continue;
      print(
        `${dryRun ? 'Would delete' : 'Deleted'} ${escapeControls(folder.path)} on ${host} (${bytes(folder.bytes)}).`,
      );
      printWarnings(folder.warnings.filter(({ code }) => dryRun || code === 'data-elsewhere'));
    }
    if (flags.json) printJson({ ok: true, changed: !dryRun && folders.length > 0, dryRun, folders });
    else if (folders.length === 0)
      print(
        `No data of ${member ? `the member ${member} of ` : ''}${cluster} is set aside on ${host}, so nothing was deleted.`,
      );
  });
}

export function setAside(program: Command): void {
  const parent = program
    .command('set-aside')
    .description('list and delete the data of members that have left');
  clientCommand(parent, 'list')
    .description('list the set-aside folders on the hosts, also of a cluster that is gone')
    .argument('[cluster]', 'list only those of this cluster', parsedBy(Name))
    .option('--host <name>', 'ask only this host', parsedBy(Name))
    .action(list);
  clientCommand(parent, 'delete')
    .description("delete a cluster's set-aside data on one host, for good")
    .argument('<cluster>', "the cluster's name", parsedBy(Name))
    .argument('<host>', 'the host that has the data', parsedBy(Name))
    .argument(
      '[member]',
      'which member, as "set-aside list" names it (default: all that have left)',
      parsedBy(Id),
    )
    .option('--dry-run', 'list what would be deleted, and delete nothing')
    .option('--yes', 'confirm it')
    .action(remove);
}
