import { LIMITS } from '../../shared/contracts/limits.ts';
import type { ListQuery } from '../../shared/contracts/queries.ts';
import { TIMING } from '../../shared/contracts/timing.ts';
import type { ClusterView, HostView } from '../../shared/contracts/views.ts';
import type { Reader } from '../../shared/domain/access/scope.ts';
import { isInScope } from '../../shared/domain/access/scope.ts';
import { assess } from '../../shared/domain/health/assess.ts';
import type { PlannerInput } from '../../shared/domain/model/planner-input.ts';
import { clusterView, isVisible } from '../../shared/domain/views/cluster.ts';
import { confineCluster, confineHost } from '../../shared/domain/views/confine.ts';
import { hostView, listedHosts } from '../../shared/domain/views/host.ts';

type Paging = Pick<ListQuery, 'after' | 'limit'>;

export interface Page<V> {
  data: V[];
  /** The `after` of the next page, if there is one. */
  next?: string;
}

/** Returns one page of views, sorted by name. It computes only the views that the page needs. */
function buildPage<T extends { name: string }, V>(
  items: T[],
  toView: (item: T) => V,
  { after = '', limit }: Paging,
): Page<V> {
  const left = items.filter(({ name }) => name > after).sort((a, b) => (a.name < b.name ? -1 : 1));
  if (limit === undefined) return { data: left.map(toView) };
  const data: V[] = [];
  let bytes = 0;
  let last: string | undefined;
  for (const item of left) {
    const view = toView(item);
    bytes += Buffer.byteLength(JSON.stringify(view));
    if (last !== undefined && bytes > LIMITS.pageBytes) return { data, next: last };
    last = item.name;
    if (data.push(view) >= limit && data.length < left.length) return { data, next: last };
  }
  return { data };
}

export const pageOfClusters = (input: PlannerInput, paging: Paging, caller: Reader): Page<ClusterView> =>
  buildPage(
    [...input.fleet.clusters.values()].filter((it) => isVisible(it) && isInScope(caller, it.name)),
    (it) => confineCluster(caller, clusterView(assess(it, input))),
    paging,
  );

export const pageOfHosts = (input: PlannerInput, paging: Paging, caller: Reader): Page<HostView> =>
  buildPage(listedHosts(input), (host) => confineHost(caller, hostView(host, input)), paging);

export const allClusters = (input: PlannerInput, caller: Reader): ClusterView[] =>
  pageOfClusters(input, {}, caller).data;
export const allHosts = (input: PlannerInput, caller: Reader): HostView[] =>
  pageOfHosts(input, {}, caller).data;

/** Returns how long to pause after a list took `workMs`, so that a large fleet slows updates and not the server. */
export const pauseAfter = (workMs: number): number => Math.min(10 * workMs, 2 * TIMING.sweepMs);
