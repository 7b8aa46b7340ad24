import { resolve } from 'node:path';
import { type Command, InvalidArgumentError } from 'commander';
import { namesPoint, type Point } from '../../../shared/contracts/changes.ts';
import { type Reason, UsageError } from '../../../shared/contracts/errors.ts';
import { Id, Name } from '../../../shared/contracts/names.ts';
import type { Snapshot } from '../../../shared/contracts/snapshots.ts';
import { bytes } from '../../../shared/runtime/words.ts';
import type { Quorate } from '../../../shared/sdk/client.ts';
import { checkDestination } from '../../../shared/sdk/snapshot-files.ts';
import type { SnapshotGetOptions } from '../../../shared/sdk/snapshots.ts';
import { requireSavedSnapshot } from '../../../shared/sdk/snapshots.ts';
import { follow } from '../../../shared/terminal/follow.ts';
import { escapeControls, print, printJson, printWarnings } from '../../../shared/terminal/print.ts';
import { transferProgress, withWorkProgress } from '../../../shared/terminal/progress.ts';
import { changeCluster, UNCHANGED } from '../change.ts';
import {
  type ChangeFlags,
  type ClientFlags,
  changeCommand,
  clientCommand,
  interval,
  parsedBy,
  wholeNumber,
} from '../flags.ts';
import { scheduleText } from '../output/wording.ts';
import { withPointOptions } from '../point-in-time.ts';
import { whoAmI, withClient } from '../session.ts';
import { snapshotList } from './snapshot-list.ts';

interface OutFlags {
  out?: string;
  force?: boolean;
}

interface ScheduleFlags extends ChangeFlags {
  every?: number;
  keep?: number;
  keepDaily?: number;
}

function outputFile(text: string): string {
  if (text !== '' && text !== '-') return text;
  throw new InvalidArgumentError(
    'Name a file: a snapshot is verified before it appears, which a pipe does not allow.',
  );
}

function snapshotText({ id, bytes: size, host, revision }: Snapshot, cluster: string): string {
  const facts = [
    bytes(size),
    ...(host ? [`from ${host}`] : []),
    ...(revision ? [`revision ${revision}`] : []),
  ];
  return `snapshot ${id} of ${cluster} (${facts.join(', ')})`;
}

async function download(quorate: Quorate, cluster: string, out: string, options: SnapshotGetOptions) {
  const progress = transferProgress(`downloading to ${out}`);
  await quorate.snapshots.get(cluster, out, { ...options, onProgress: progress.show }).finally(progress.end);
}

async function save(cluster: string, flags: ChangeFlags & OutFlags): Promise<void> {
  const { out, force = false } = flags;
  if (out && !flags.wait)
    throw new UsageError('--out has to wait for the snapshot, so it excludes --no-wait');
  if (out) await checkDestination(out, force);
  if (flags.dryRun || !flags.wait) return changeCluster(flags, cluster, 'snapshot-save', {});
  await withClient(flags, async (quorate, signal) => {
    const receipt = await quorate.send(cluster, 'snapshot-save', { id: flags.id, by: whoAmI() }, { signal });
    const { wait: _, ...accepted } = receipt;
    printWarnings(accepted.warnings);
    const operation = await follow(receipt, flags.timeout, signal);
    const snapshot = requireSavedSnapshot(operation);
    if (!flags.json) print(`Saved ${snapshotText(snapshot, cluster)}.`);
    if (out) await download(quorate, cluster, out, { id: snapshot.id, overwrite: force, signal });
    if (flags.json) printJson({ ...accepted, done: true, snapshot, file: out && resolve(out) });
    else if (out) print(`A copy is in ${escapeControls(out)}.`);
  });
}

const get = (cluster: string, id: string | undefined, flags: ClientFlags & OutFlags & Point): Promise<void> =>
  withClient(flags, async (quorate, signal) => {
    const { toRevision, toTime } = flags;
    if (flags.out) await checkDestination(flags.out, flags.force ?? false);
    const onWarning = (warning: Reason) => printWarnings([warning]);
    const snapshot = namesPoint(flags)
      ? await withWorkProgress((onWork) =>
          quorate.snapshots.build(cluster, { toRevision, toTime, base: id }, { signal, onWork, onWarning }),
        )
      : await quorate.snapshots.find(cluster, id, { signal });
    const out = flags.out ?? `${cluster}-${snapshot.id}.db`;
    await download(quorate, cluster, out, { id: snapshot.id, overwrite: flags.force, signal });
    if (flags.json) printJson({ ok: true, snapshot, file: resolve(out) });
    else
      print(`Wrote ${snapshotText(snapshot, cluster)}, of ${snapshot.takenAt}, to ${escapeControls(out)}.`);
  });

const verify = (
  cluster: string,
  id: string | undefined,
  flags: ClientFlags & { host?: string },
): Promise<void> =>
  withClient(flags, async ({ snapshots }, signal) => {
    const snapshot = await withWorkProgress((onWork) =>
      snapshots.verify(cluster, { id, host: flags.host, signal, onWork }),
    );
    if (flags.json) return printJson({ ok: true, snapshot });
    const { host, etcdVersion, revision, hash, compared } = snapshot.verification ?? {};
    const comparison = compared
      ? "which is the member's own"
      : 'for which there is no comparable hash of a member';
    print(
      `Snapshot ${snapshot.id} of ${cluster} restores.`,
      escapeControls(
        `It matches its SHA-256. A scratch etcd ${etcdVersion} on ${host} served revision ${revision}, with the hash ${hash}, ${comparison}.`,
      ),
    );
  });

const remove = (cluster: string, id: string, flags: ClientFlags & { dryRun?: boolean }): Promise<void> =>
  withClient(flags, async ({ snapshots }, signal) => {
    const { dryRun = false } = flags;
    const warnings: Reason[] = [];
    const snapshot = await snapshots.delete(cluster, id, {
      dryRun,
      signal,
      onWarning: (it) => warnings.push(it),
    });
    printWarnings(warnings);
    if (flags.json) printJson({ ok: true, changed: !dryRun, snapshot, warnings });
    else print(`${dryRun ? 'This would delete' : 'Deleted'} ${snapshotText(snapshot, cluster)}.`);
  });

async function schedule(cluster: string, flags: ScheduleFlags): Promise<void> {
  const change = { everyMs: flags.every, keep: flags.keep, keepDaily: flags.keepDaily };
  const changing = Object.values(change).some((value) => value !== undefined);
  if (changing && flags.dryRun) return changeCluster(flags, cluster, 'snapshot-schedule', change);
  await withClient(flags, async (quorate, signal) => {
    const body = { id: flags.id, by: whoAmI(), ...change };
    const { wait: _, ...accepted } = changing
      ? await quorate.snapshots.schedule(cluster, body, { signal })
      : UNCHANGED;
    printWarnings(accepted.warnings);
    const { snapshots } = await quorate.cluster(cluster, { signal });
    if (flags.json) printJson({ ...accepted, ...snapshots });
    else print(`Snapshots of ${cluster}: ${scheduleText(snapshots.schedule)}.`);
  });
}

export function snapshot(program: Command): void {
  const parent = program
    .command('snapshot')
    .description("save, list, download, verify and delete snapshots of a cluster's data");
  const withClusterArgument = (command: Command) =>
    command.argument('<cluster>', "the cluster's name", parsedBy(Name));
  const force = ['--force', 'replace the file if it exists'] as const;
  withClusterArgument(changeCommand(parent, 'save'))
    .description('store a snapshot on the server or in its bucket, with every write acknowledged so far')
    .option('--out <file>', 'also download it to this file', outputFile)
    .option(...force)
    .action(save);
  withClusterArgument(snapshotList(parent));
  withClusterArgument(withPointOptions(clientCommand(parent, 'get')))
    .description('download a snapshot, as a file that stock etcd tools restore')
    .argument('[id]', 'which one (default: the newest that was taken from the cluster)')
    .option('--out <file>', 'where to write it (default: CLUSTER-ID.db)', outputFile)
    .option(...force)
    .action(get);
  withClusterArgument(clientCommand(parent, 'verify'))
    .description('restore a snapshot into a scratch etcd, and check its revision and its hash')
    .argument('[id]', 'which one (default: the newest that was taken from the cluster)', parsedBy(Id))
    .option(
      '--host <name>',
      "where to do that (default: a spare, or one of the cluster's hosts that has room)",
      parsedBy(Name),
    )
    .action(verify);
  withClusterArgument(clientCommand(parent, 'delete'))
    .description('delete a snapshot for good, with the saved changes that no other snapshot leads to')
    .argument('<id>', 'one from "snapshot list"', parsedBy(Id))
    .option('--dry-run', 'check that it could be deleted, and change nothing')
    .action(remove);
  withClusterArgument(changeCommand(parent, 'schedule'))
    .description('show or change how often snapshots are taken, and how many of those are kept')
    .option('--every <duration|off>', 'how often to take one, such as 30m or 6h', interval)
    .option('--keep <count>', 'how many of the newest to keep', wholeNumber(1, 1000))
    .option('--keep-daily <count>', 'for how many earlier days to keep one each', wholeNumber(0, 1000))
    .action(schedule);
}
