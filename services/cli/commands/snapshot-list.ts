import type { Command } from 'commander';
import type { RestorableRange } from '../../../shared/contracts/changes.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Snapshot } from '../../../shared/contracts/snapshots.ts';
import { bytes } from '../../../shared/runtime/words.ts';
import { escapeControls, print, printJson, printWarnings, table } from '../../../shared/terminal/print.ts';
import { type ClientFlags, clientCommand } from '../flags.ts';
import { withClient } from '../session.ts';

const toSeconds = (time: string): string => time.replace(/\.\d+Z$/, 'Z');

function stateText({ pending, verification }: Snapshot): string {
  if (verification) return verification.failure ? 'FAILED' : 'proven';
  return pending ? 'unsent' : '-';
}

const snapshotRow = (snapshot: Snapshot): string[] => [
  snapshot.id,
  toSeconds(snapshot.takenAt),
  snapshot.cause,
  bytes(snapshot.bytes),
  ...[
    snapshot.lastRevision ?? snapshot.revision,
    snapshot.host,
    snapshot.etcdVersion,
    snapshot.incarnation,
  ].map((fact) => escapeControls(`${fact ?? '-'}`)),
  stateText(snapshot),
];

function snapshotLines(cluster: string, snapshots: Snapshot[]): string[] {
  if (snapshots.length === 0) return [`No snapshot is stored under the name ${cluster}.`];
  const heading = ['ID', 'TAKEN', 'CAUSE', 'SIZE', 'REVISION', 'FROM', 'ETCD', 'INCARNATION', 'STATE'];
  return table([heading, ...snapshots.map(snapshotRow)]);
}

/** A snapshot that no change follows is a range of its own, which the table above shows already. */
function rangeLines(all: RestorableRange[]): string[] {
  const rows = all.flatMap(({ incarnation, from, to }, index) => {
    const older = all[index + 1];
    const start =
      older?.incarnation === incarnation
        ? `after a gap from revision ${older.to.revision}`
        : 'after a restore or a new cluster';
    return from.revision < to.revision || from.at < to.at
      ? [[`${from.revision} to ${to.revision}`, from.at, to.at, incarnation, older ? start : '-']]
      : [];
  });
  if (rows.length === 0) return ['No changes are saved, so only the snapshots themselves can be restored.'];
  return [
    'Any point in these ranges can be restored:',
    ...table([['REVISIONS', 'FROM', 'TO', 'INCARNATION', 'BEGINS'], ...rows]),
  ];
}

const list = (cluster: string, flags: ClientFlags & { ranges?: boolean }): Promise<void> =>
  withClient(flags, async ({ snapshots }, signal) => {
    const warnings = new Map<string, Reason>();
    const options = { signal, onWarning: (warning: Reason) => void warnings.set(warning.code, warning) };
    const stored = flags.ranges ? undefined : await snapshots.list(cluster, options);
    const needsRanges = !stored || (!flags.json && stored.length > 0);
    const ranges = needsRanges ? await snapshots.ranges(cluster, options) : undefined;
    printWarnings([...warnings.values()]);
    if (flags.json) return printJson(stored ?? ranges);
    print(
      ...(stored ? snapshotLines(cluster, stored) : []),
      ...(stored && ranges ? [''] : []),
      ...(ranges ? rangeLines(ranges) : []),
    );
  });

export const snapshotList = (parent: Command): Command =>
  clientCommand(parent, 'list')
    .description(
      'list the stored snapshots and the ranges that can be restored, also of a cluster that is gone',
    )
    .option('--ranges', 'list only the ranges, which --json otherwise leaves out')
    .action(list);
