import * as z from 'zod';
import { commonFields } from '../../contracts/commands.ts';
import { refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { endOperations, openTasks, tlsTasks } from '../../domain/engine/goals.ts';
import { stopRollout } from '../../domain/engine/rollout/advance.ts';
import { assess } from '../../domain/health/assess.ts';
import { defineOperation } from '../command-definition.ts';
import { cancelImport } from '../import/cancel.ts';
import { cancelRotation } from '../rotate-ca/cancel.ts';
import { cancelTlsSwitch } from '../tls/plan.ts';
import { cannotCancel, operationCancelled } from './reasons.ts';

export const cancelCommand = defineOperation({
  summary: 'Call off a rollout, a snapshot, a restore, a CA rotation, the switch to TLS or a takeover',
  body: z.strictObject(commonFields),
  duringRestore: 'allowed',
  duringImport: 'allowed',
  /** Cancels a rollout, the ordered snapshots, and a restore that has not yet touched the old members. */
  decide(cluster, _, { input, newId }) {
    const { name, open, orders, successor } = cluster;
    const handingBack = cancelImport(cluster, newId);
    if (handingBack) return handingBack;
    const tlsEnding = cluster.spec.pki?.rotation ? cancelRotation(cluster) : cancelTlsSwitch(cluster);
    // A change of certificates that has to go on does not keep the other tasks from being cancelled.
    const goesOn = Array.isArray(tlsEnding) && tlsEnding.length > 0 ? [] : tlsTasks(cluster);
    const tasks = openTasks(cluster).filter((task) => !goesOn.includes(task));
    const openKinds = open.map(({ kind }) => kind);
    if (tasks.length === 0 && !Array.isArray(tlsEnding)) return refuse(tlsEnding);
    if (tasks.length === 0 && open.length > 0) return refuse(cannotCancel(name, openKinds));
    const reason = operationCancelled(name);
    const events: ClusterEvent[] = [
      ...stopRollout(assess(cluster, input), newId),
      ...orders.map(({ id }) => ({ type: 'snapshot.called-off' as const, snapshot: id })),
      ...(successor ? [{ type: 'restore.called-off' as const }] : []),
      ...(Array.isArray(tlsEnding) ? tlsEnding : []),
      ...endOperations(cluster, 'operation.superseded', reason, tasks),
    ];
    return { ok: true, events, goals: [], warnings: Array.isArray(tlsEnding) ? [] : [tlsEnding] };
  },
});
