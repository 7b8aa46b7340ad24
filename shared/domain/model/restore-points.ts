// Works out which revisions a cluster's snapshots and saved changes can restore, and which changes may be deleted.

import type { RestorableRange, Segment, Span } from '../../contracts/changes.ts';
import type { Snapshot } from '../../contracts/snapshots.ts';
import { newestFirst, takenMs } from './snapshot-order.ts';
import type { Cluster } from './state.ts';

/** However small a cluster's snapshots are, its changes may take this much room. */
const LEAST_BUDGET_BYTES = 1024 ** 3;

/** A snapshot that changes can be applied to. */
export type Base = Snapshot & { incarnation: string; lastRevision: number };

/** Returns the bases among some snapshots, newest first. */
export const findBases = (snapshots: Snapshot[], incarnation?: string): Base[] =>
  newestFirst(snapshots)
    .filter((it): it is Base => it.incarnation !== undefined && it.lastRevision !== undefined)
    .filter((it) => incarnation === undefined || it.incarnation === incarnation);

/** Returns the segments that follow a revision with no gap. They may overlap, if two servers saved the same changes. */
export function findChain(segments: Segment[], incarnation: string, after: number): Segment[] {
  const chain: Segment[] = [];
  const later = segments.filter((it) => it.incarnation === incarnation && it.last > after);
  for (const segment of later.sort((a, b) => a.first - b.first || b.last - a.last)) {
    const reached = chain.at(-1)?.last ?? after;
    if (segment.first > reached + 1) break;
    if (segment.last > reached) chain.push(segment);
  }
  return chain;
}

/** A revision at which a cluster is known to have been at some time. */
export type Sighting = RestorableRange['to'] & { incarnation: string };

/** Returns the ranges that can be restored, newest first. A sighting extends a range through a time with no changes. */
export function findRanges(
  snapshots: Snapshot[],
  segments: Segment[],
  sighting?: Sighting,
): RestorableRange[] {
  const bases = findBases(snapshots);
  const sightings = bases.map(({ incarnation, lastRevision, takenAt }) => ({
    incarnation,
    revision: lastRevision,
    at: takenAt,
  }));
  return [...new Set(bases.map(({ incarnation }) => incarnation))].flatMap((incarnation) => {
    const own = sightings.filter((it) => it.incarnation === incarnation).reverse();
    const ranges: RestorableRange[] = [];
    for (const { revision, at } of own.toSorted((a, b) => a.revision - b.revision)) {
      if (revision <= (ranges[0]?.to.revision ?? -1)) continue;
      const end = findChain(segments, incarnation, revision).at(-1);
      const last = end?.last ?? revision;
      const times = [...own, ...(sighting?.incarnation === incarnation ? [sighting] : [])]
        .filter((it) => it.revision === last)
        .map((it) => Date.parse(it.at));
      const to = { revision: last, at: new Date(Math.max(end?.savedAtMs ?? 0, ...times)).toISOString() };
      ranges.unshift({ incarnation, from: { revision, at }, to });
    }
    return ranges;
  });
}

/**
 * Returns the range that holds a revision. A cluster that is formed again, or whose revision went back, reuses numbers,
 * so an earlier incarnation is considered only below the revision at which the present one began.
 */
export function findRangeOfRevision(
  ranges: RestorableRange[],
  revision: number,
  cluster: Pick<Cluster, 'incarnation' | 'seed'> | undefined,
): RestorableRange | undefined {
  const { snapshot, bump = 0 } = cluster?.seed ?? {};
  const isEarlier = revision < (snapshot?.revision ?? 0) + bump;
  const present = [cluster?.incarnation, ranges[0]?.incarnation];
  return ranges.find(
    ({ incarnation, from, to }) =>
      from.revision <= revision && revision <= to.revision && (isEarlier || present.includes(incarnation)),
  );
}

export const findRangeOfTime = (ranges: RestorableRange[], ms: number): RestorableRange | undefined =>
  ranges.find(({ from, to }) => Date.parse(from.at) <= ms && ms <= Date.parse(to.at));

/** Returns the newest base from which a range reaches a point, preferring one that has not failed a test restore. */
export function chooseBase(
  snapshots: Snapshot[],
  { incarnation, from, to }: RestorableRange,
  point: { revision: number } | { ms: number },
): Base | undefined {
  const fit = findBases(snapshots, incarnation)
    .filter(({ lastRevision }) => from.revision <= lastRevision && lastRevision <= to.revision)
    .filter((base) => ('ms' in point ? takenMs(base) <= point.ms : base.lastRevision <= point.revision));
  return fit.find(({ verification }) => !verification?.failure) ?? fit[0];
}

/** Returns the revisions that are missing after a range, if later changes are stored that no base leads to. */
export function findStranded(segments: Segment[], { incarnation, to }: RestorableRange): Span | undefined {
  const later = segments.filter((it) => it.incarnation === incarnation && it.last > to.revision);
  if (later.length === 0) return undefined;
  return {
    first: to.revision + 1,
    last: later.reduce((least, { first }) => Math.min(least, first), Infinity) - 1,
  };
}

/** Returns the revisions after a snapshot that none of the others leads to. */
export function findLostRevisions(
  snapshot: Snapshot,
  others: Snapshot[],
  segments: Segment[],
): Span | undefined {
  const [own] = findRanges([snapshot], segments);
  if (!own) return undefined;
  const left = findRanges(others, segments).filter(
    ({ incarnation, to }) => incarnation === own.incarnation && to.revision > own.from.revision,
  );
  const last = Math.min(own.to.revision, ...left.map(({ from }) => from.revision - 1));
  return last > own.from.revision ? { first: own.from.revision + 1, last } : undefined;
}

/** Returns the segments that follow none of these bases, other than those of an incarnation that awaits its first. */
export function selectUnreachable(
  segments: Segment[],
  bases: Base[],
  current: string | undefined,
): Segment[] {
  const oldest = new Map<string, number>();
  for (const { incarnation, lastRevision } of bases)
    oldest.set(incarnation, Math.min(lastRevision, oldest.get(incarnation) ?? Infinity));
  return segments.filter(
    ({ incarnation, last }) => last <= (oldest.get(incarnation) ?? (incarnation === current ? 0 : Infinity)),
  );
}

/**
 * Returns the changes that retention deletes. It keeps those since the oldest of the newest `keep` scheduled snapshots,
 * as far as they take no more room than all the snapshots, and always those since the newest base.
 */
export function selectExpiredChanges(
  snapshots: Snapshot[],
  segments: Segment[],
  { keep, incarnation }: { keep: number; incarnation: string },
): Segment[] {
  const total = (files: { bytes: number }[]) => files.reduce((sum, { bytes }) => sum + bytes, 0);
  const budget = Math.max(LEAST_BUDGET_BYTES, total(snapshots));
  const bases = findBases(snapshots);
  const oldest = bases.filter(({ cause }) => cause === 'schedule')[keep - 1];
  for (let count = oldest ? bases.indexOf(oldest) + 1 : bases.length; ; count--) {
    const expired = selectUnreachable(segments, bases.slice(0, count), incarnation);
    if (count <= 1 || total(segments) - total(expired) <= budget) return expired;
  }
}
