// What all parts of the autopilot share: how an act is foreseen, recorded, and kept from repeating.

import { type AutomaticAct, changePolicy, type NextAct, type Policy } from '../../contracts/autopilot.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { isImporting } from '../../contracts/import.ts';
import type { NewId } from '../../domain/engine/rule.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { findDrift } from '../../domain/health/drift.ts';
import { quorumStatus } from '../../domain/health/verdict.ts';
import type { Cluster, LoggedAct } from '../../domain/model/state.ts';
import { clusterPaused } from '../../reasons/clusters.ts';
import { AUTOPILOT } from './limits.ts';
import { waitsFor } from './reasons.ts';

/** An act whose cause is there. The planner takes it and the view announces it, so the two cannot disagree. */
export type Intention = Omit<NextAct, 'at' | 'heldBy'> &
  ({ heldBy: Reason } | { heldBy?: undefined; waitMs: number; events(newId: NewId): ClusterEvent[] });

export const policyOf = ({ spec }: Cluster): Policy => changePolicy(spec.policy);

export const acted = (act: AutomaticAct): ClusterEvent => ({ type: 'autopilot.acted', ...act });

/** Records that an act is called off, and ends its operation. */
export const calledOff = (act: Omit<AutomaticAct, 'act'>): ClusterEvent[] => [
  acted({ ...act, act: 'call-off' }),
  { type: 'operation.superseded', operation: act.operation, reason: act.reason },
];

/** A time from a clock that was far ahead counts as long ago, or it would hold the autopilot up until it had passed. */
export const msSince = (at: string | undefined, { input }: Assessment): number =>
  at === undefined ? Infinity : Math.abs(input.wall.getTime() - Date.parse(at));

export const recentActs = (assessment: Assessment, matches: (act: LoggedAct) => boolean): LoggedAct[] =>
  assessment.cluster.autopilot.acts.filter(
    (act) => matches(act) && msSince(act.at, assessment) < AUTOPILOT.memoryMs,
  );

/** Returns how long the next act must wait, given the earlier ones that match. */
export function backoffMs(
  firstGapMs: number,
  assessment: Assessment,
  matches: (act: LoggedAct) => boolean,
): number {
  const earlier = recentActs(assessment, matches);
  const gapMs = Math.min(firstGapMs * AUTOPILOT.backoffFactor ** (earlier.length - 1), AUTOPILOT.memoryMs);
  return Math.max(0, gapMs - msSince(earlier.at(-1)?.at, assessment));
}

/** Returns the latest act of each open operation that the autopilot has started, if it is of one of these kinds. */
export const openActs = ({ open, autopilot }: Cluster, ...kinds: AutomaticAct['act'][]): LoggedAct[] =>
  open.flatMap(({ id }) => {
    const latest = autopilot.acts.findLast(({ operation }) => operation === id);
    return latest && kinds.includes(latest.act) ? latest : [];
  });

/** Returns why the autopilot may do nothing at all to a cluster now. */
export function checkMayAct(assessment: Assessment): Reason | undefined {
  const { cluster, halt } = assessment;
  const { name } = cluster;
  if (halt) return halt;
  if (cluster.paused) return clusterPaused(name);
  if (isImporting(cluster.spec)) return waitsFor(name, 'its import is finished');
  if (cluster.successor) return waitsFor(name, 'its restore is finished');
  if (quorumStatus(assessment).quorum !== 'held') return waitsFor(name, 'it has a quorum');
  return findDrift(assessment)[0];
}
