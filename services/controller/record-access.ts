import type { Bus } from '../../shared/bus/bus.ts';
import type { AuditEvent } from '../../shared/contracts/audit.ts';
import { type ClusterEvent, LOG_VERSION } from '../../shared/contracts/events.ts';
import { subjects } from '../../shared/contracts/subjects.ts';
import { newDecision } from '../../shared/domain/engine/decision.ts';
import { checkHalt } from '../../shared/domain/health/halt.ts';
import type { Runtime } from '../../shared/runtime/runtime.ts';
import type { StateCache } from '../../shared/state/state-cache.ts';

/**
 * Records in a cluster's history what a caller does with its data. The data can outlast the log's record of its
 * cluster, and a halted cluster must get no decision, so the event goes to the audit subject in those cases.
 */
export function recordAccess(
  { bus, state, random }: { bus: Bus; state: Pick<StateCache, 'input'>; random: Runtime['random'] },
  name: string,
  event: Extract<
    ClusterEvent,
    { type: 'snapshot.downloaded' | 'snapshot.deleted' | 'set-aside.deletion-ordered' }
  >,
  by: string,
): Promise<number | 'conflict'> {
  const input = state.input();
  const cluster = input.fleet.clusters.get(name);
  if (!cluster || checkHalt(cluster, input)) {
    const audit: AuditEvent = {
      v: LOG_VERSION,
      id: random.id(),
      at: input.wall.toISOString(),
      name,
      by,
      ...event,
    };
    return bus.log.appendOnce(subjects.auditEvent(name), audit);
  }
  const decision = newDecision(name, cluster, [event], { by }, { input, newId: () => random.id() });
  const subject = subjects.decision(name);
  return bus.log.appendAfter(subject, decision, input.fleet.lastSeq(subject));
}
