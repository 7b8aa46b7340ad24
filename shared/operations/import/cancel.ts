import { isImporting } from '../../contracts/import.ts';
import { endOperations, openTasks } from '../../domain/engine/goals.ts';
import type { OperationRequest } from '../../domain/engine/request.ts';
import { type NewId, withdrawal } from '../../domain/engine/rule.ts';
import { type Cluster, takenHosts } from '../../domain/model/state.ts';
import { operationCancelled } from '../cancel/reasons.ts';
import { staysObserved } from './reasons.ts';

/** Has the members that were taken handed back. Returns undefined if no takeover has begun, or if it is finished. */
export function cancelImport(cluster: Cluster, newId: NewId): OperationRequest | undefined {
  const { name, spec, orders, step } = cluster;
  const { phase, task } = spec.imported ?? {};
  if (!isImporting(spec) || (task === undefined && takenHosts(cluster).length === 0)) return undefined;
  if (phase === 'returning' && task) return { ok: true, events: [], goals: [{ until: 'handed-back', task }] };
  const returning = newId();
  return {
    ok: true,
    events: [
      ...(step ? [withdrawal(step)] : []),
      ...orders.map(({ id }) => ({ type: 'snapshot.called-off' as const, snapshot: id })),
      ...endOperations(cluster, 'operation.superseded', operationCancelled(name), openTasks(cluster)),
      { type: 'import.cancelled', task: returning },
    ],
    goals: [{ until: 'handed-back', task: returning }],
    warnings: [staysObserved(name)],
  };
}
