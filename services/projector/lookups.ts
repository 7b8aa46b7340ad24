import { callerLabel } from '../../shared/bus/allowance.ts';
import { refuse } from '../../shared/contracts/errors.ts';
import { Id, Name } from '../../shared/contracts/names.ts';
import { type Parsed, parseBody, parseValue, quote } from '../../shared/contracts/parse.ts';
import { type Answer, ClusterQuery, ListQuery, ViewQuery } from '../../shared/contracts/queries.ts';
import type { ClusterView, OperationView } from '../../shared/contracts/views.ts';
import { redact } from '../../shared/domain/access/redact.ts';
import type { Reader } from '../../shared/domain/access/scope.ts';
import { isInScope } from '../../shared/domain/access/scope.ts';
import { unknownCluster } from '../../shared/domain/engine/unknown-names.ts';
import { assess } from '../../shared/domain/health/assess.ts';
import type { Fleet } from '../../shared/domain/model/fleet.ts';
import type { PlannerInput } from '../../shared/domain/model/planner-input.ts';
import { clusterView, isVisible } from '../../shared/domain/views/cluster.ts';
import { confineCluster } from '../../shared/domain/views/confine.ts';
import { findExposedGrants, findExposures } from '../../shared/domain/views/exposures.ts';
import type { History } from './history/history.ts';
import { type Page, pageOfClusters, pageOfHosts } from './lists.ts';

/** A parsed query for a view. */
export interface Lookup {
  query: ClusterQuery;
  answer(input: PlannerInput, history: History, caller: Reader): Answer | Promise<Answer>;
  /** Returns the cluster on which the answer depends, if it depends on only one. */
  cluster(fleet: Fleet): string | undefined;
}

/** This many fit in one answer. The rest appear as these are dealt with. */
const MAX_EXPOSURES = 1000;

const found = <T>(data: T): Answer<T> => ({ ok: true, data });

export function findCluster(name: string, input: PlannerInput, caller: Reader): Answer<ClusterView> {
  const state = input.fleet.clusters.get(name);
  if (!state || !isVisible(state)) return redact(caller, unknownCluster(name, input));
  return found(confineCluster(caller, clusterView(assess(state, input))));
}

export async function findOperation(
  id: string,
  input: PlannerInput,
  history: History,
  reader: string,
  caller: Reader,
): Promise<Answer<OperationView>> {
  const view = await history.operation(id, input, reader, caller);
  if (view) return found(redact(caller, view));
  return refuse({
    code: 'unknown-operation',
    message: `there is no operation ${id}`,
    hint: 'Right after a command, pass its "seq" as "minSeq". Old operations remain only in "quorate events".',
  });
}

function listLookup(
  page: (input: PlannerInput, query: ListQuery, caller: Reader) => Page<unknown>,
  body: string,
): Parsed<Lookup> {
  const query = parseBody(ListQuery, body);
  if (!query.ok) return query;
  const answer: Lookup['answer'] = (input, _, caller) => ({
    ok: true,
    ...page(input, query.value, caller),
    ...(input.serverFaults?.length ? { warnings: input.serverFaults } : {}),
  });
  return { ok: true, value: { query: query.value, answer, cluster: () => undefined } };
}

function exposuresLookup(body: string): Parsed<Lookup> {
  const query = parseBody(ViewQuery, body);
  if (!query.ok) return query;
  const answer: Lookup['answer'] = (input, _, caller) => {
    const clusters = [...input.fleet.clusters.values()].filter(({ name }) => isInScope(caller, name));
    const ofClusters = clusters.flatMap((cluster) => findExposures(assess(cluster, input)));
    return found(
      [...findExposedGrants(input.fleet, caller, input.wall), ...ofClusters].slice(0, MAX_EXPOSURES),
    );
  };
  return { ok: true, value: { query: query.value, answer, cluster: () => undefined } };
}

function clusterLookup(token: string, body: string): Parsed<Lookup> {
  const name = parseValue(Name, token, 'cluster');
  if (!name.ok) return name;
  const query = parseBody(ClusterQuery, body);
  if (!query.ok) return query;
  const answer: Lookup['answer'] = (input, _, caller) => findCluster(name.value, input, caller);
  return { ok: true, value: { query: query.value, answer, cluster: () => name.value } };
}

function operationLookup(token: string, body: string): Parsed<Lookup> {
  const id = parseValue(Id, token, 'operation');
  if (!id.ok) return id;
  const query = parseBody(ViewQuery, body);
  if (!query.ok) return query;
  const cluster = (fleet: Fleet) => {
    const [first, second] = fleet.clustersWithOperation(id.value);
    return second ? undefined : first?.name;
  };
  return {
    ok: true,
    value: {
      query: query.value,
      answer: (input, history, caller) =>
        findOperation(id.value, input, history, callerLabel(caller), caller),
      cluster,
    },
  };
}

/** Parses the query `quorate.query.<kind>.<rest>` and its body. */
export function parseLookup(kind: string, rest: string, body: string): Parsed<Lookup> {
  if (kind === 'clusters' && rest === '') return listLookup(pageOfClusters, body);
  if (kind === 'hosts' && rest === '') return listLookup(pageOfHosts, body);
  if (kind === 'exposures' && rest === '') return exposuresLookup(body);
  if (kind === 'cluster') return clusterLookup(rest, body);
  if (kind === 'operation') return operationLookup(rest, body);
  return refuse({
    code: 'unknown-query',
    message: `subject: ${quote(rest ? `${kind}.${rest}` : kind)} is not a query`,
    hint: 'After "quorate.query." comes clusters, hosts, events, exposures, cluster.NAME, events.NAME, operation.ID or wait.NAME.',
  });
}
