import type { Snapshot } from '../../contracts/snapshots.ts';

/** This leaves room for the snapshots that are taken between two entries of the log: one a second for eleven days. */
const SERIALS_PER_ENTRY = 1_000_000;

export const takenMs = ({ takenAt }: Snapshot): number => Date.parse(takenAt);

/**
 * Returns the serial of a snapshot that begins now. The log's position keeps serials rising when the snapshot folder
 * has been replaced, and the stored serials keep them rising when the log has been lost or restored from a backup.
 */
export const nextSerial = (stored: Snapshot[], logSeq: number): number =>
  stored.reduce((next, { serial = 0 }) => Math.max(next, serial + 1), logSeq * SERIALS_PER_ENTRY);

const byRevision = (a: Snapshot, b: Snapshot): number => (b.revision ?? 0) - (a.revision ?? 0);
const byDate = (a: Snapshot, b: Snapshot): number => takenMs(b) - takenMs(a) || (a.id < b.id ? 1 : -1);

/**
 * Sorts snapshots that have no serial. Those of one incarnation are sorted by revision, and incarnations by their
 * median date, so that a few wrong dates change nothing. A snapshot with no revision stays where its date puts it.
 */
function newestFirstWithoutSerials(snapshots: Snapshot[]): Snapshot[] {
  const dated = snapshots.toSorted(byDate);
  const incarnations = new Map<string | undefined, Snapshot[]>();
  for (const snapshot of dated.filter(({ revision }) => revision !== undefined)) {
    const group = incarnations.get(snapshot.incarnation) ?? [];
    group.push(snapshot);
    incarnations.set(snapshot.incarnation, group);
  }
  const medianMs = (group: Snapshot[]) => group.map(takenMs)[Math.floor(group.length / 2)] ?? 0;
  const oldestFirst = [...incarnations.values()]
    .sort((a, b) => medianMs(b) - medianMs(a))
    .flatMap((group) => group.toSorted(byRevision))
    .reverse();
  return dated.map((snapshot) =>
    snapshot.revision === undefined ? snapshot : (oldestFirst.pop() ?? snapshot),
  );
}

/** Sorts by serial. Ties are possible while two servers disagree on which of them takes a cluster's snapshots. */
export const newestFirst = (snapshots: Snapshot[]): Snapshot[] => [
  ...snapshots
    .filter(({ serial }) => serial !== undefined)
    .sort((a, b) => (b.serial ?? 0) - (a.serial ?? 0) || byRevision(a, b) || byDate(a, b)),
  ...newestFirstWithoutSerials(snapshots.filter(({ serial }) => serial === undefined)),
];

/** Returns the snapshots that were taken from this incarnation of a cluster, newest first. */
export const takenFrom = (incarnation: string, snapshots: Snapshot[]): Snapshot[] =>
  newestFirst(snapshots.filter((one) => one.incarnation === incarnation));

/** Returns the snapshot with this id, or else the first that was taken from the cluster. They must be newest first. */
export const chooseSnapshot = (snapshots: Snapshot[], id: string | undefined): Snapshot | undefined =>
  id === undefined
    ? (snapshots.find(({ cause }) => cause !== 'upload' && cause !== 'point') ?? snapshots[0])
    : snapshots.find((one) => one.id === id);
