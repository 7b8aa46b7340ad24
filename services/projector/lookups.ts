import { type Refusal, refuse } from '../../shared/contracts/errors.ts';
import { Id, Name } from '../../shared/contracts/names.ts';
import { type Parsed, parseValue, quote } from '../../shared/contracts/parse.ts';
import type { ClusterView, HostView, OperationView } from '../../shared/contracts/views.ts';
import { assess } from '../../shared/domain/assess.ts';
import { unknownCluster } from '../../shared/domain/decide/request.ts';
import { clusterView, isVisible } from '../../shared/domain/views/cluster.ts';
import { hostViews } from '../../shared/domain/views/host.ts';
import { operationView } from '../../shared/domain/views/operation.ts';
import type { World } from '../../shared/domain/world.ts';

export type Answer<T = unknown> = { ok: true; data: T } | Refusal;
export type Lookup = (world: World) => Answer;

const found = <T>(data: T): Answer<T> => ({ ok: true, data });
const byName = (a: { name: string }, b: { name: string }) => (a.name < b.name ? -1 : 1);

export const allClusters = (world: World): ClusterView[] =>
  [...world.fleet.clusters.values()]
    .filter(isVisible)
    .sort(byName)
    .map((it) => clusterView(assess(it, world)));

export const allHosts = (world: World): HostView[] => hostViews(world).sort(byName);

export function findCluster(name: string, world: World): Answer<ClusterView> {
  const state = world.fleet.clusters.get(name);
  return state && isVisible(state) ? found(clusterView(assess(state, world))) : unknownCluster(name, world);
}

export function findOperation(id: string, world: World): Answer<OperationView> {
  const view = operationView(id, world);
  if (view) return found(view);
  return refuse({
    code: 'unknown-operation',
    message: `there is no operation ${id}`,
    hint: 'Right after a command, pass its "seq" as "minSeq". Old operations remain only in "quorate events".',
  });
}

/** The view that `quorate.query.<kind>.<rest>` asks for. */
export function lookupOf(kind: string, rest: string): Parsed<Lookup> {
  if (kind === 'clusters' && rest === '') return { ok: true, value: (world) => found(allClusters(world)) };
  if (kind === 'hosts' && rest === '') return { ok: true, value: (world) => found(allHosts(world)) };
  if (kind === 'cluster' || kind === 'operation') {
    const key = parseValue(kind === 'cluster' ? Name : Id, rest, kind);
    const find = kind === 'cluster' ? findCluster : findOperation;
    return key.ok ? { ok: true, value: (world) => find(key.value, world) } : key;
  }
  return refuse({
    code: 'unknown-query',
    message: `subject: ${quote(rest ? `${kind}.${rest}` : kind)} is not a query`,
    hint: 'After "quorate.query." comes clusters, hosts, cluster.NAME, operation.ID or wait.NAME.',
  });
}
