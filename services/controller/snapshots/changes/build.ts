// Makes an ordinary snapshot of a point in time, from a base and the changes after it. A restore or a new cluster then
// starts from that like from any other, and all that can go wrong with the pieces does so before a host is involved.

import { createHash } from 'node:crypto';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import type { Snapshot } from '../../../../shared/contracts/snapshots.ts';
import type { BuildRequest } from '../../../../shared/contracts/transfer.ts';
import { nextSerial } from '../../../../shared/domain/model/snapshot-order.ts';
import type { Changes } from '../../../../shared/etcd/changes.ts';
import { UNKNOWN_TTL } from '../../../../shared/etcd/storage/replay.ts';
import { authAsOfBase, leasesGuessed, replaying } from '../../../../shared/reasons/changes.ts';
import type { JobContext } from '../../../../shared/runtime/jobs.ts';
import { mapInOrder } from '../../../../shared/runtime/map-in-order.ts';
import type { SnapshotDeps } from '../deps.ts';
import type { Label, Replay } from '../store.ts';
import { findRecipe, type Recipe } from './find-point.ts';
import type { ChangeRecorder } from './recorder.ts';
import { readSegment } from './segment-file.ts';

const READS_AT_ONCE = 8;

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

/** Stores a snapshot of the cluster `name` under the name `storeAs`. A dry run only checks the changes. */
export async function buildSnapshot(
  deps: SnapshotDeps,
  { name, storeAs, request }: { name: string; storeAs: string; request: BuildRequest },
  recorder: ChangeRecorder | undefined,
  job: JobContext,
): Promise<{ data: Snapshot; warnings: Reason[] }> {
  const { store, state } = deps;
  job.report(replaying(name, 'it is looking through the saved changes'));
  const recipe = await findRecipe(deps, name, request, recorder);
  const { base, chain, revision } = recipe;
  const warnings = [authAsOfBase(base), ...recipe.warnings];
  const label = labelPoint(name, recipe);
  const changes = () => readChanges(deps, name, recipe, job);
  if (request.dryRun) {
    // Reading a segment checks it.
    for await (const _ of changes());
    return { data: { ...label, bytes: base.bytes, sha256: '' }, warnings };
  }

  job.report(replaying(name, `it is reading snapshot ${base.id}`));
  const replay: Replay = {
    base,
    changes,
    revision,
    signal: job.signal,
    changedBytes: chain.reduce((sum, { bytes }) => sum + bytes, 0),
    onUnknownLeases: (count) => warnings.push(leasesGuessed(count, UNKNOWN_TTL)),
  };
  const draft = await store.begin(storeAs, base.bytes, `revision ${revision} of ${name}`);
  try {
    for await (const chunk of store.replay(name, replay)) await draft.append(chunk);
    const serial = nextSerial(await store.list(storeAs, { mayBeStale: true }), state.fleet.seq);
    return { data: await draft.commit(() => ({ ...label, serial })), warnings };
  } finally {
    await draft.discard();
  }
}
