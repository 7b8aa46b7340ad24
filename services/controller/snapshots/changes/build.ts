// Makes an ordinary snapshot of a point in time, from a base and the changes after it. A restore or a new cluster then
// starts from that like from any other, and all that can go wrong with the pieces does so before a host is involved.

import { createHash } from 'node:crypto';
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
} from '../../../../shared/domain/model/restore-points.ts';
import { nextSerial, takenMs } from '../../../../shared/domain/model/snapshot-order.ts';
import type { Changes } from '../../../../shared/etcd/changes.ts';
import {
  authAsOfBase,
  pointNotRestorable,
  replaying,
  timeUncertain,
} from '../../../../shared/reasons/changes.ts';
import type { JobContext } from '../../../../shared/runtime/jobs.ts';
import { mapInOrder } from '../../../../shared/runtime/map-in-order.ts';
import type { SnapshotDeps } from '../deps.ts';
import type { Label } from '../store.ts';
import type { ChangeRecorder } from './recorder.ts';
import { readSegment } from './segment-file.ts';

const READS_AT_ONCE = 8;

/** A point that has been found, with all that it is made from. `ms` is when its last change was made. */
interface Recipe {
  base: Base;
  chain: Segment[];
  revision: number;
  ms: number;
  warnings: Reason[];
}

type Target = { revision: number } | { ms: number };

/** Lists what is stored of a cluster, and the ranges that it gives. `base` keeps to the range of that one snapshot. */
export async function surveyBackups(
  { store }: SnapshotDeps,
  name: string,
  recorder?: ChangeRecorder,
  base?: string,
) {
  const snapshots = (await store.list(name)).filter(({ id }) => id === (base ?? id));
  if (base !== undefined && snapshots.length === 0)
    throw new QuorateError(store.remote?.outage(name) ?? unknownSnapshot(name, base));
  const segments = await store.changes.list(name);
  return { snapshots, segments, ranges: findRanges(snapshots, segments, recorder?.sighting) };
}

function findRange(deps: SnapshotDeps, name: string, ranges: RestorableRange[], target: Target) {
  if ('ms' in target) return findRangeOfTime(ranges, target.ms);
  if (target.revision === Infinity) return ranges[0];
  return findRangeOfRevision(ranges, target.revision, deps.state.fleet.clusters.get(name));
}

/** Finds the last revision that is not past the target. An agent sees a change only after it is made, never before. */
async function locate(
  { store }: SnapshotDeps,
  name: string,
  base: Base,
  whole: Segment[],
  target: Target,
): Promise<Recipe> {
  const isPast = (revision: number, ms: number) =>
    'ms' in target ? ms > target.ms : revision > target.revision;
  const end = whole.findIndex(({ last, savedAtMs }) => isPast(last + ('ms' in target ? 0 : 1), savedAtMs));
  const chain = end < 0 ? whole : whole.slice(0, end + 1);
  const recipe: Recipe = { base, chain: [], revision: base.lastRevision, ms: takenMs(base), warnings: [] };
  if ('revision' in target && target.revision === base.lastRevision) return recipe;
  // The point is in the last segment, or else it is the end of the one before.
  for (const segment of chain.slice(-2)) {
    for (const { revision, ageMs, late } of (await readSegment(store.changes, name, segment)).revisions) {
      const ms = segment.savedAtMs - ageMs;
      if (revision <= recipe.revision) continue;
      if (!isPast(revision, ms)) Object.assign(recipe, { revision, ms });
      else {
        if (late && 'ms' in target)
          recipe.warnings = [timeUncertain(recipe.revision, new Date(target.ms).toISOString())];
        break;
      }
    }
  }
  return {
    ...recipe,
    chain: chain.filter(({ first }) => first <= recipe.revision && recipe.revision > base.lastRevision),
  };
}

async function findRecipe(
  deps: SnapshotDeps,
  name: string,
  request: BuildRequest,
  recorder?: ChangeRecorder,
): Promise<Recipe> {
  const { toRevision, toTime = '' } = request;
  const target: Target =
    toRevision === undefined
      ? { ms: Date.parse(toTime) }
      : { revision: toRevision === 'latest' ? Infinity : toRevision };
  if (recorder?.mayLack(target)) await recorder.catchUp();
  const { snapshots, segments, ranges } = await surveyBackups(deps, name, recorder, request.base);
  const outage = deps.store.remote?.outage(name);
  const range = findRange(deps, name, ranges, target);
  const base = range && chooseBase(snapshots, range, target);
  if (!base)
    throw new QuorateError(
      outage ??
        pointNotRestorable(name, toRevision === undefined ? toTime : `revision ${toRevision}`, ranges),
    );
  const recipe = await locate(
    deps,
    name,
    base,
    findChain(segments, base.incarnation, base.lastRevision),
    target,
  );
  return { ...recipe, warnings: [authAsOfBase(base), ...recipe.warnings, ...(outage ? [outage] : [])] };
}

/** Yields each revision of a recipe once, although segments may overlap each other and the base. */
async function* readChanges(
  { store }: SnapshotDeps,
  name: string,
  recipe: Recipe,
  job: JobContext,
): AsyncIterable<Changes> {
  let reached = recipe.base.lastRevision;
  for await (const changes of mapInOrder(recipe.chain, READS_AT_ONCE, (it) =>
    readSegment(store.changes, name, it),
  )) {
    job.signal.throwIfAborted();
    const revisions = changes.revisions.filter(
      ({ revision }) => reached < revision && revision <= recipe.revision,
    );
    reached = revisions.at(-1)?.revision ?? reached;
    job.report(replaying(name, `it has read the changes up to revision ${reached} of ${recipe.revision}`));
    yield { ...changes, revisions };
  }
}

/** The id follows from the recipe, so that asking for a point again stores nothing new. */
function labelPoint(name: string, { base, revision, ms }: Recipe): Label {
  const origin = createHash('sha256').update(`${name} ${base.id}`).digest('hex').slice(0, 6);
  const point = { cluster: name, base: base.id };
  return {
    id: `r${revision}-${origin}`,
    cause: 'point',
    takenAt: new Date(ms).toISOString(),
    revision,
    dataVersion: base.dataVersion,
    point,
  };
}

/** Stores a snapshot of the cluster `name` under the name `storeAs`. A dry run only describes it. */
export async function buildSnapshot(
  deps: SnapshotDeps,
  { name, storeAs, request }: { name: string; storeAs: string; request: BuildRequest },
  recorder: ChangeRecorder | undefined,
  job: JobContext,
): Promise<{ data: Snapshot; warnings: Reason[] }> {
  const { store, state } = deps;
  job.report(replaying(name, 'it is looking through the saved changes'));
  const recipe = await findRecipe(deps, name, request, recorder);
  const { base, chain, revision, warnings } = recipe;
  const label = labelPoint(name, recipe);
  if (request.dryRun) return { data: { ...label, bytes: base.bytes, sha256: '' }, warnings };

  job.report(replaying(name, `it is reading snapshot ${base.id}`));
  const changedBytes = chain.reduce((sum, { bytes }) => sum + bytes, 0);
  const changes = () => readChanges(deps, name, recipe, job);
  const draft = await store.begin(storeAs, base.bytes, `revision ${revision} of ${name}`);
  try {
    for await (const chunk of store.replay(name, {
      base,
      changes,
      changedBytes,
      revision,
      signal: job.signal,
    }))
      await draft.append(chunk);
    const serial = nextSerial(await store.list(storeAs, { mayBeStale: true }), state.fleet.seq);
    return { data: await draft.commit(() => ({ ...label, serial })), warnings };
  } finally {
    await draft.discard();
  }
}
