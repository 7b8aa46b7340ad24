import type { AutomaticAct } from '../../../contracts/autopilot.ts';
import type { ClusterEvent } from '../../../contracts/events.ts';
import type { AutopilotState, Cluster } from '../state.ts';
import type { EventContext } from './members.ts';

/** The autopilot's limits allow fewer acts than this in the time for which it looks back. */
const ACTS_KEPT = 64;

function replacedAfter({ replaced }: AutopilotState, { act, host, to }: AutomaticAct) {
  const others = replaced.filter((it) => it.host !== host);
  if (act === 'call-off') return others;
  return (act === 'prepare-spare' || act === 'replace') && host && to ? [...others, { host, to }] : replaced;
}

function findChange(
  { autopilot, health, open }: Cluster,
  event: ClusterEvent,
  { at, seq }: EventContext,
): Partial<AutopilotState> | undefined {
  switch (event.type) {
    case 'autopilot.acted': {
      const { type: _, ...act } = event;
      const acts = [...autopilot.acts, { ...act, at, seq }].filter(
        (it, index, all) => index >= all.length - ACTS_KEPT || open.some(({ id }) => id === it.operation),
      );
      return { acts, replaced: replacedAfter(autopilot, act) };
    }
    case 'membership.wanted':
      return { replaced: autopilot.replaced.filter(({ host }) => host !== event.host) };
    case 'cluster.health-changed':
      if (health === 'healthy' || health === 'forming') return { troubledSince: { at, seq } };
      return health === 'degraded' ? undefined : { clearedAt: at };
    case 'cluster.resumed':
    case 'cluster.restored':
    case 'membership.undrained':
    case 'import.ended':
      return { clearedAt: at };
    default:
      return undefined;
  }
}

/** Notes what an event means to the autopilot. `cluster` is the state before that event. */
export function withAutopilotNotes(cluster: Cluster, event: ClusterEvent, context: EventContext): Cluster {
  const change = findChange(cluster, event, context);
  return change ? { ...cluster, autopilot: { ...cluster.autopilot, ...change } } : cluster;
}
