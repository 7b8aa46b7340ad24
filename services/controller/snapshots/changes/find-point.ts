// Finds the base and the segments that lead to a point in time. Where it cannot be sure of the point, it refuses.

import type { RestorableRange, Segment } from '../../../../shared/contracts/changes.ts';
import { QuorateError, type Reason } from '../../../../shared/contracts/errors.ts';
import { type Snapshot, unknownSnapshot } from '../../../../shared/contracts/snapshots.ts';
import type { BuildRequest } from '../../../../shared/contracts/transfer.ts';
import {
  type Base,
  chooseBase,
  findChain,
  findRangeOfRevision,
  findRangeOfTime,
  findRanges,
  findStranded,
} from '../../../../shared/domain/model/restore-points.ts';
import { takenMs } from '../../../../shared/domain/model/snapshot-order.ts';
import {
  changesMissing,
  noBaseSinceRestore,
  pointNotRestorable,
  timeUncertain,
} from '../../../../shared/reasons/changes.ts';
import type { SnapshotDeps } from '../deps.ts';
import type { ChangeRecorder } from './recorder.ts';
import { readSegment } from './segment-file.ts';

/** A point that has been found, with all that it is made from. `ms` is when its last change was made. */
export interface Recipe {
  base: Base;
  chain: Segment[];
  revision: number;
  ms: number;
  warnings: Reason[];
}

/** The last saved change is the revision `Infinity`. */
type Target = { revision: number } | { ms: number };

interface Survey {
  snapshots: Snapshot[];
  segments: Segment[];
  ranges: RestorableRange[];
  /** Why this has only what the server's own folder holds. */
  outage: Reason | undefined;
}

/**
 * Lists what is stored of a cluster, and the ranges that it gives. Unless it must be `complete`, it does without a bucket
 * that is failing or slow. With `base`, it lists only the range of that one snapshot.
 */
export async function surveyBackups(
  { store }: SnapshotDeps,
  name: string,
  recorder: ChangeRecorder | undefined,
  { base, complete }: { base?: string | undefined; complete: boolean },
): Promise<Survey> {
  const snapshots = (await store.list(name, { complete })).filter(
    ({ id }) => base === undefined || id === base,
  );
  const outage = complete ? undefined : store.remote?.outage(name);
  const segments = await store.changes.list(name, { localOnly: outage !== undefined });
  return { snapshots, segments, ranges: findRanges(snapshots, segments, recorder?.sighting), outage };
}

/** Returns the range that ends in the last saved change, or why the newest range may not be that one. */
function findLatest({ state }: SnapshotDeps, name: string, { ranges, segments }: Survey, hasBase: boolean) {
  const [newest] = ranges;
  const cluster = state.fleet.clusters.get(name);
  // A range that is newer than the cluster's own is from a restore that the event log has lost.
  const isOutdated =
    cluster && !cluster.destroyed && !ranges.some(({ incarnation }) => incarnation === cluster.incarnation);
  if (newest && isOutdated && !hasBase) return noBaseSinceRestore(name, cluster.seed?.snapshot.id);
  const stranded = newest && findStranded(segments, newest);
  return stranded ? changesMissing(name, stranded) : newest;
}

function findRange(deps: SnapshotDeps, name: string, survey: Survey, target: Target, hasBase: boolean) {
  if ('ms' in target) return findRangeOfTime(survey.ranges, target.ms);
  if (target.revision === Infinity) return findLatest(deps, name, survey, hasBase);
  return findRangeOfRevision(
    survey.ranges,
    target.revision,
    hasBase ? undefined : deps.state.fleet.clusters.get(name),
  );
}

/** Finds the last revision that is not past the target. An agent sees a change only after it is made, never before. */
async function locate(
  { store }: SnapshotDeps,
  name: string,
  base: Base,
  whole: Segment[],
  target: Target,
): Promise<Recipe> {
  const recipe: Recipe = { base, chain: [], revision: base.lastRevision, ms: takenMs(base), warnings: [] };
  if ('revision' in target && target.revision === base.lastRevision) return recipe;
  const end = whole.findIndex(({ last, savedAtMs }) =>
    'ms' in target ? savedAtMs > target.ms : last >= target.revision,
  );
  const chain = end < 0 ? whole : whole.slice(0, end + 1);
  // The point is in the last segment, or else it is the end of the one before.
  for (const segment of chain.slice(-2)) {
    const { revisions } = await readSegment(store.changes, name, segment);
    for (const { revision, ageMs, late } of revisions.filter((it) => it.revision > recipe.revision)) {
      const ms = segment.savedAtMs - ageMs;
      if ('ms' in target ? ms > target.ms : revision > target.revision) {
        if (late && 'ms' in target)
          recipe.warnings = [timeUncertain(recipe.revision, new Date(target.ms).toISOString())];
        break;
      }
      recipe.revision = revision;
      recipe.ms = ms;
    }
  }
  const isNeeded = ({ first }: Segment) => first <= recipe.revision && recipe.revision > base.lastRevision;
  return { ...recipe, chain: chain.filter(isNeeded) };
}

export async function findRecipe(
  deps: SnapshotDeps,
  name: string,
  request: BuildRequest,
  recorder: ChangeRecorder | undefined,
): Promise<Recipe> {
  const { toRevision, toTime = '', base: named } = request;
  const target: Target =
    toRevision === undefined
      ? { ms: Date.parse(toTime) }
      : { revision: toRevision === 'latest' ? Infinity : toRevision };
  const seen = recorder?.mayLack(target) ? await recorder.catchUp() : undefined;
  const look = async (complete: boolean) => {
    const survey = await surveyBackups(deps, name, recorder, { base: named, complete });
    return { ...survey, range: findRange(deps, name, survey, target, named !== undefined) };
  };
  // The folder alone will do if it has the point. Only the cluster itself can say that a change is the last.
  const isSure = (range: RestorableRange | Reason | undefined) =>
    range &&
    !('code' in range) &&
    (toRevision !== 'latest' ||
      (seen?.incarnation === range.incarnation && seen.revision <= range.to.revision));
  const quick = await look(false);
  const { snapshots, segments, ranges, range } =
    quick.outage && !isSure(quick.range) ? await look(true) : quick;

  if (named !== undefined && snapshots.length === 0) throw new QuorateError(unknownSnapshot(name, named));
  if (range && 'code' in range) throw new QuorateError(range);
  const base = range && chooseBase(snapshots, range, target);
  if (!base)
    throw new QuorateError(
      pointNotRestorable(name, toRevision === undefined ? toTime : `revision ${toRevision}`, ranges),
    );
  return locate(deps, name, base, findChain(segments, base.incarnation, base.lastRevision), target);
}
