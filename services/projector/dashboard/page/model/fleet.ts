import type { Health } from '../../../../../shared/contracts/events.ts';
import type { FleetUpdate } from '../../../../../shared/contracts/queries.ts';
import type { ClusterView, HostView } from '../../../../../shared/contracts/views.ts';
import { count, list } from '../../../../../shared/runtime/words.ts';

/** The page's copy of the views. Both lists are sorted worst first. */
export interface Fleet {
  clusters: ClusterView[];
  hosts: HostView[];
}

/** A cluster of unknown health may be down, so it ranks as worse than one that is known to serve. */
const WORST_FIRST: Health[] = ['unavailable', 'unknown', 'degraded', 'forming', 'healthy'];

const names = new Intl.Collator('en', { numeric: true });

const byRank =
  <T extends { name: string }>(...ranks: ((view: T) => number)[]) =>
  (a: T, b: T): number => {
    const deciding = ranks.find((rank) => rank(a) !== rank(b));
    return deciding ? deciding(a) - deciding(b) : names.compare(a.name, b.name);
  };
const first = (holds: boolean) => (holds ? 0 : 1);

const isBlocked = ({ operations }: ClusterView): boolean =>
  operations.some(({ state }) => state === 'blocked');

const hasWarnings = ({ warnings }: ClusterView | HostView): boolean => warnings.length > 0;
const isOffline = ({ online }: HostView): boolean => !online;

const worstCluster = byRank<ClusterView>(
  ({ health }) => WORST_FIRST.indexOf(health),
  ({ health, failureTolerance }) => (health === 'degraded' ? (failureTolerance ?? 0) : 0),
  (view) => first(isBlocked(view)),
  (view) => first(hasWarnings(view)),
  ({ operations }) => first(operations.length > 0),
);

const worstHost = byRank<HostView>(
  (view) => first(isOffline(view)),
  (view) => first(hasWarnings(view)),
  ({ drained }) => first(drained),
);

function mergeViews<T extends { name: string }>(
  held: T[],
  changed: T[],
  gone: string[],
  order: (a: T, b: T) => number,
) {
  if (changed.length + gone.length === 0) return held;
  const outdated = new Set([...gone, ...changed.map(({ name }) => name)]);
  return [...held.filter(({ name }) => !outdated.has(name)), ...changed].sort(order);
}

export function applyUpdate(fleet: Fleet | undefined, { full, clusters, hosts, gone }: FleetUpdate): Fleet {
  const held = full ? undefined : fleet;
  return {
    clusters: mergeViews(held?.clusters ?? [], clusters, gone.clusters, worstCluster),
    hosts: mergeViews(held?.hosts ?? [], hosts, gone.hosts, worstHost),
  };
}

/** Counts the clusters of each health that occurs, worst first. */
export const countByHealth = (clusters: ClusterView[]): { health: Health; total: number }[] =>
  WORST_FIRST.map((health) => ({
    health,
    total: clusters.filter((view) => view.health === health).length,
  })).filter(({ total }) => total > 0);

/**
 * Returns the clusters and hosts that have every word in their name, their state, or the names of their hosts, zones or
 * clusters. `host:NAME` and `zone:NAME` match only a whole name, and `is:STATE` only a state. A spare has the state `spare`.
 */
export function filterFleet({ clusters, hosts }: Fleet, text: string): Fleet {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (states: string[], places: { host: string; zone?: string | null }[], others: string[]) => {
    const zones = places.flatMap(({ zone }) => zone ?? []);
    const whole = [
      ...states.flatMap((state) => [state, `is:${state}`]),
      ...places.map(({ host }) => `host:${host}`),
      ...zones.map((zone) => `zone:${zone}`),
    ];
    const terms = [...places.map(({ host }) => host), ...zones, ...others];
    return words.every((word) => whole.includes(word) || terms.some((term) => term.includes(word)));
  };
  return {
    clusters: clusters.filter(({ name, health, members }) => matches([health], members, [name])),
    hosts: hosts.filter(({ name, online, spare, zone, address, clusters }) =>
      matches(
        [online ? 'online' : 'offline', ...(spare ? ['spare'] : [])],
        [{ host: name, zone }],
        [address, ...clusters],
      ),
    ),
  };
}

const some = ({ length }: unknown[], noun: string, singular: string, plural: string) =>
  length === 0 ? [] : [`${count(length, noun)} ${length === 1 ? singular : plural}`];

/** Returns one line on the fleet's health, and one on anything else that needs attention. */
export function headline({ clusters, hosts }: Fleet): { health?: Health; title: string; more: string } {
  const [worst] = countByHealth(clusters);
  const concerns = [
    ...some(clusters.filter(isBlocked), 'cluster', 'has a blocked operation', 'have blocked operations'),
    ...some(clusters.filter(hasWarnings), 'cluster', 'has warnings', 'have warnings'),
    ...some(hosts.filter(isOffline), 'host', 'is offline', 'are offline'),
    ...some(hosts.filter(hasWarnings), 'host', 'has warnings', 'have warnings'),
  ];
  const calm = hosts.length === 0 ? '' : 'Every host is online.';
  const more = concerns.length > 0 ? `${list(concerns)}.` : calm;
  if (!worst) return { title: 'No clusters yet', more };
  const { health, total } = worst;
  const state = health === 'unknown' ? 'in an unknown state' : health;
  if (total === 1) return { health, title: `${clusters[0]?.name} is ${state}`, more };
  const share = total < clusters.length ? `${total} of ${clusters.length}` : `All ${total}`;
  return {
    health,
    title: `${total === 2 && clusters.length === 2 ? 'Both' : share} clusters are ${state}`,
    more,
  };
}
