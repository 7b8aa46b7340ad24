import type { Command } from 'commander';
import { namesPoint, type Point } from '../../../shared/contracts/changes.ts';
import { UsageError } from '../../../shared/contracts/errors.ts';
import type { OperationView } from '../../../shared/contracts/views.ts';
import { list } from '../../../shared/runtime/words.ts';
import { withWorkProgress } from '../../../shared/terminal/progress.ts';
import { runChange } from '../change.ts';
import { acceptRewindOption, type ChangeFlags, changeCommand, commaList, path } from '../flags.ts';
import { withPointOptions } from '../point-in-time.ts';
import { resolveSnapshotSource, sendWithSnapshot } from '../snapshot-source.ts';

interface Flags extends ChangeFlags, Point {
  snapshot?: string;
  hosts?: string[];
  acceptRewind?: boolean;
  yes?: boolean;
}

/** Describes a finished restore, which may have left out hosts whose agents are silent. */
export function restoredLine(what: string, members: OperationView['members']): string {
  const hostsThat = (vote: boolean) =>
    members.filter(({ stage }) => (stage === 'voter') === vote).map(({ host }) => host);
  const late = hostsThat(false);
  const rest = late.length > 0 ? ` It is restored on ${list(late)} once the agent there is back.` : '';
  return `Restored ${what} on ${list(hostsThat(true))}.${rest}`;
}

async function run(cluster: string, flags: Flags): Promise<void> {
  const { hosts, acceptRewind, toRevision, toTime } = flags;
  const isPoint = namesPoint(flags);
  if (!isPoint && flags.snapshot === undefined)
    throw new UsageError(
      'restore needs --snapshot, --to-revision or --to-time',
      `See what there is with: quorate snapshot list ${cluster}`,
    );
  if (!flags.yes && !flags.dryRun) {
    throw new UsageError(
      `this replaces all data of ${cluster} with ${isPoint ? 'that of an earlier point' : "the snapshot's"}, and its clients lose every write since`,
      'If that is what you want, add --yes. With --dry-run it only says what would happen.',
    );
  }
  const source =
    isPoint || flags.snapshot === undefined ? undefined : await resolveSnapshotSource(flags.snapshot);
  return runChange(flags, {
    cluster,
    doneLine(_, { members }, { point }) {
      const what = point ? `revision ${point.revision}, of ${point.at},` : 'that point';
      return restoredLine(source ? `snapshot ${source.id}` : what, members);
    },
    async send(quorate, common, { signal }) {
      const { incarnation } = await quorate.cluster(cluster, { signal });
      const body = { ...common, confirm: incarnation, hosts, acceptRewind, toRevision, toTime };
      const send = (snapshot: string | undefined, dryRun: boolean) =>
        withWorkProgress((onWork) =>
          quorate.send(cluster, 'restore', { ...body, snapshot, dryRun }, { signal, onWork }),
        );
      const { dryRun } = common;
      return source
        ? sendWithSnapshot(quorate, source, { cluster, dryRun, signal, send })
        : send(flags.snapshot, dryRun);
    },
  });
}

export const restore = (program: Command) =>
  withPointOptions(changeCommand(program, 'restore <cluster>'))
    .description(
      'put a cluster back to a snapshot or a point in time; its present data is set aside on its hosts',
    )
    .option(
      '--snapshot <id|file>',
      'one from "snapshot list", or a file from "etcdctl snapshot save"; with a point, the base to start from',
      path,
    )
    .option('--hosts <a,b,c>', 'the hosts of its members afterwards (default: the present ones)', commaList)
    .addOption(acceptRewindOption())
    .option('--yes', 'confirm it')
    .action(run);
