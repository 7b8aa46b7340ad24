import { memberClientUrl } from '../../contracts/address.ts';
import type { Decision } from '../../contracts/events.ts';
import { applyDecision } from '../model/evolve.ts';
import type { Cluster } from '../model/state.ts';

/** The client URLs of the voters that are no witnesses. They follow from the log alone, so health has no part in them. */
const loggedEndpoints = (cluster: Cluster | undefined): string[] =>
  (cluster?.members ?? []).flatMap(({ role, witness, placement }) =>
    role === 'voter' && !witness && placement ? memberClientUrl(placement) : [],
  );

/** Returns the decision with `endpoints.changed` added, if it changes them. A new order is no change. */
export function withEndpointsChange(
  previous: Cluster | undefined,
  decision: Decision,
  seq: number,
): Decision {
  const next = applyDecision(previous, decision, seq);
  if (!next) return decision;
  const [before, endpoints] = [loggedEndpoints(previous), loggedEndpoints(next)];
  const added = endpoints.filter((url) => !before.includes(url));
  const removed = before.filter((url) => !endpoints.includes(url));
  if (added.length === 0 && removed.length === 0) return decision;
  // A subscriber that stops at the end of an operation has then already seen the endpoints that it led to.
  const ending = decision.events.findIndex(({ type }) => type === 'operation.done');
  const at = ending < 0 ? decision.events.length : ending;
  const change = { type: 'endpoints.changed', endpoints, added, removed } as const;
  return { ...decision, events: decision.events.toSpliced(at, 0, change) };
}
