import { type ClusterEvent, type Decision, LOG_VERSION } from '../../contracts/events.ts';
import type { Cluster } from '../model/state.ts';
import type { DecisionContext } from './request.ts';

/** Wraps events as the next decision on the cluster `name`, whose state is `previous`. */
export function newDecision(
  name: string,
  previous: Cluster | undefined,
  events: ClusterEvent[],
  origin: Pick<Decision, 'by' | 'operation' | 'command'>,
  { input, newId }: Pick<DecisionContext, 'input' | 'newId'>,
): Decision {
  const [first] = events;
  const continued = first?.type === 'cluster.adopted' ? first : previous;
  return {
    v: LOG_VERSION,
    id: newId(),
    type: 'cluster.decision',
    cluster: name,
    incarnation: continued && first?.type !== 'cluster.requested' ? continued.incarnation : newId(),
    number: (previous?.decisions ?? 0) + 1,
    at: input.wall.toISOString(),
    ...origin,
    events,
  };
}

/** The fields that every host event has. */
export const hostEventEnvelope = (name: string, { input, newId }: DecisionContext) =>
  ({
    v: LOG_VERSION,
    id: newId(),
    at: input.wall.toISOString(),
    host: name,
    number: input.fleet.hostEventCount(name) + 1,
  }) as const;
