import type { Command } from 'commander';
import { UsageError } from '../../../shared/contracts/errors.ts';
import type { OperationView } from '../../../shared/contracts/views.ts';
import { list } from '../../../shared/runtime/words.ts';
import { runChange } from '../change.ts';
import { acceptRewindOption, type ChangeFlags, changeCommand, commaList, path } from '../flags.ts';
import { resolveSnapshotSource, sendWithSnapshot } from '../snapshot-source.ts';

interface Flags extends ChangeFlags {
  snapshot: string;
  hosts?: string[];
  acceptRewind?: boolean;
  yes?: boolean;
}

/** Describes a finished restore, which may have left out hosts whose agents are silent. */
export function restoredLine(id: string, members: OperationView['members']): string {
  const hostsThat = (vote: boolean) =>
    members.filter(({ stage }) => (stage === 'voter') === vote).map(({ host }) => host);
  const late = hostsThat(false);
  const rest = late.length > 0 ? ` It is restored on ${list(late)} once the agent there is back.` : '';
  return `Restored snapshot ${id} on ${list(hostsThat(true))}.${rest}`;
}

export const restore = (program: Command) =>
  changeCommand(program, 'restore <cluster>')
    .description('put a cluster back to a snapshot; its present data is set aside on its hosts')
    .requiredOption(
      '--snapshot <id|file>',
      'one from "snapshot list", or a file from "etcdctl snapshot save"',
      path,
    )
    .option('--hosts <a,b,c>', 'the hosts of its members afterwards (default: the present ones)', commaList)
    .addOption(acceptRewindOption())
    .option('--yes', 'confirm it')
    .action(async (cluster: string, flags: Flags) => {
      const { hosts, acceptRewind } = flags;
      if (!flags.yes && !flags.dryRun) {
        throw new UsageError(
          `this replaces all data of ${cluster} with the snapshot's, and its clients lose every write since`,
          'If that is what you want, add --yes. With --dry-run it only says what would happen.',
        );
      }
      const source = await resolveSnapshotSource(flags.snapshot);
      return runChange(flags, {
        cluster,
        doneLine: (_, { members }) => restoredLine(source.id, members),
        async send(quorate, common, options) {
          const { incarnation } = await quorate.cluster(cluster, options);
          const body = { ...common, confirm: incarnation, hosts, acceptRewind };
          return sendWithSnapshot(quorate, source, {
            cluster,
            dryRun: common.dryRun,
            signal: options.signal,
            send: (snapshot, dryRun) =>
              quorate.send(cluster, 'restore', { ...body, snapshot, dryRun }, options),
          });
        },
      });
    });
