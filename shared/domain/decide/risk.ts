import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { assess } from '../assess.ts';
import { guard } from '../guard.ts';
import { stepDownOf } from '../plan/drain.ts';
import { hopefulLayout, rehearse } from '../plan/rehearse.ts';
import { type Cluster, isWanted } from '../state.ts';
import type { World } from '../world.ts';

const risksIn = (cluster: Cluster, world: World): Reason[] =>
  rehearse(assess(cluster, world)).stuck.filter(({ code }) => code === 'quorum-at-risk');

/** The rehearsal stops at the first drain that it cannot make, so one that queues behind it is checked by itself. */
function objectionToStopping(host: string, cluster: Cluster, world: World): Reason | undefined {
  const layout = hopefulLayout(assess(cluster, world));
  const seat = layout.seats.find((it) => it.host === host && it.drain && !it.drain.halted && isWanted(it));
  const action = seat && stepDownOf(seat);
  return action && seat.because !== 'not-running' ? guard(action, layout) : undefined;
}

/**
 * What the guard would say to the steps that a command's events call for. Only what the command itself takes away
 * is held against it, so that a change that is stuck can always be undone.
 */
export function riskOf(
  events: ClusterEvent[],
  before: Cluster,
  after: Cluster,
  world: World,
): Reason | undefined {
  const taken = events.flatMap((event) =>
    event.type === 'membership.unwanted' || event.type === 'membership.drained' ? event.host : [],
  );
  if (taken.length === 0) return undefined;
  const wasSafe = risksIn(before, world).length === 0;
  return (
    taken.flatMap((host) => objectionToStopping(host, after, world) ?? []).at(0) ??
    risksIn(after, world).find(({ host = '' }) => wasSafe || taken.includes(host))
  );
}
