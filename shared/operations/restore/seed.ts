import type { Seed, Snapshot } from '../../contracts/snapshots.ts';
import type { Assessment } from '../../domain/health/assessment.ts';

/** This is more writes than a cluster takes in a week at 1,500 a second. */
const REVISION_LEAP = 1_000_000_000;

/**
 * Returns the highest revision that a cluster is known to have had. Its own seed counts too, because the same snapshot
 * and the same leap would give the same revisions twice.
 */
export const highestRevision = ({ cluster: { name, seed }, observations, input }: Assessment): number =>
  Math.max(
    seed ? (seed.snapshot.revision ?? 0) + seed.bump : 0,
    input.snapshotStatus(name)?.latest?.revision ?? 0,
    ...observations.map(({ observation }) => observation.status?.revision ?? 0),
  );

/** Returns the seed for a restore. It raises the revision past all that clients can have seen, unless it `rewinds`. */
export function buildSeed(snapshot: Snapshot, rewinds: boolean, predecessor?: Assessment): Seed {
  if (rewinds) return { snapshot, bump: 0 };
  const reached = predecessor ? highestRevision(predecessor) : 0;
  return { snapshot, bump: REVISION_LEAP + Math.max(0, reached - (snapshot.revision ?? 0)) };
}
