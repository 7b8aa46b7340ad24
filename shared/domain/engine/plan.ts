import type { ClusterEvent } from '../../contracts/events.ts';
import { isImporting } from '../../contracts/import.ts';
import { actAutomatically, CALL_OFF_RULES } from '../../operations/autopilot/plan.ts';
import { removeReplaced, supersedeWaiting } from '../../operations/autopilot/replace-progress.ts';
import { recordCertificates } from '../../operations/certificates/plan.ts';
import { haltStopped } from '../../operations/drain/plan.ts';
import { bootstrap } from '../../operations/form/plan.ts';
import { certifyPeers, endImport, recordCustody } from '../../operations/import/plan.ts';
import { confirmMembership } from '../../operations/membership/confirm.ts';
import { evictLearner, removeLateLearner } from '../../operations/membership/join.ts';
import { place, unplaced } from '../../operations/membership/place.ts';
import { followAddress } from '../../operations/readdress/plan.ts';
import { cancelRecoveryOnQuorum } from '../../operations/recover/plan.ts';
import { recordLostRelease } from '../../operations/release/plan.ts';
import { confirmReload } from '../../operations/reload-tls/plan.ts';
import { confirmDisarmed, saveDeletedData } from '../../operations/repair/integrity.ts';
import { repair, repairFlawed, repairObstacles } from '../../operations/repair/plan.ts';
import { cutOver, giveUpRestore } from '../../operations/restore/plan.ts';
import { revokeLeftovers } from '../../operations/revoke/plan.ts';
import { advanceRotation, rotateInTime } from '../../operations/rotate-ca/plan.ts';
import { recordSnapshot } from '../../operations/snapshot/plan.ts';
import { isRolloutStep } from '../../operations/steps.ts';
import { advanceTlsSwitch, recordSecured } from '../../operations/tls/plan.ts';
import { confirmDowngradeCancelled, returnToNewer } from '../../operations/upgrade/plan.ts';
import { clusterPaused } from '../../reasons/clusters.ts';
import type { Assessment } from '../health/assessment.ts';
import { isSettled } from '../health/verdict.ts';
import { noFreePorts } from '../model/ports.ts';
import type { Cluster } from '../model/state.ts';
import { finishOperations } from './finish.ts';
import type { Guard } from './guard.ts';
import { planStep } from './plan-steps.ts';
import { findRequester, finishRequestedStep } from './requested-steps.ts';
import { advanceRollout } from './rollout/advance.ts';
import { act, blocked, type NewId, type Plan, type Rule, wait, withdrawal } from './rule.ts';

export type { Plan } from './rule.ts';

/** These rules only record facts or prepare, so they also run while the cluster is paused. */
const BOOKKEEPING: Rule[] = [
  recordLostRelease,
  confirmMembership,
  confirmDisarmed,
  confirmDowngradeCancelled,
  confirmReload,
  recordSecured,
  recordCustody,
  endImport,
  certifyPeers,
  recordCertificates,
  revokeLeftovers,
  recordSnapshot,
  saveDeletedData,
  cancelRecoveryOnQuorum,
  giveUpRestore,
  returnToNewer,
  advanceRollout,
  finishRequestedStep,
  supersedeWaiting,
  finishOperations,
  place,
  ...CALL_OFF_RULES,
];
/** These rules lead to a change on some host. */
const CHANGES: Rule[] = [
  haltStopped,
  removeLateLearner,
  repair,
  repairFlawed,
  followAddress,
  evictLearner,
  advanceTlsSwitch,
  advanceRotation,
  rotateInTime,
  removeReplaced,
  actAutomatically,
];

/** Returns the operation that some events belong to, for callers who follow it in the log. */
function findOwningOperation(events: ClusterEvent[], cluster: Cluster): string | undefined {
  const waitingOn = (task: string | undefined) =>
    cluster.open.find(({ goals }) => goals.some((goal) => 'task' in goal && goal.task === task))?.id;
  for (const event of events) {
    if ('operation' in event) return event.operation;
    if (event.type === 'snapshot.saved')
      return cluster.orders.find(({ id }) => id === event.snapshot.id)?.operation;
    if (event.type === 'cluster.restored') return waitingOn(event.incarnation);
    const action = event.type === 'step.opened' ? event.step.action : cluster.step?.action;
    if (event.type.startsWith('ca.')) return waitingOn(cluster.spec.pki?.rotation?.id);
    if (event.type.startsWith('rollout.') || (action && cluster.rollout && isRolloutStep(action)))
      return waitingOn(cluster.rollout?.id);
    const requester = action && findRequester(cluster, action);
    if (requester) return requester;
    const subject = 'member' in event ? event.member : action?.member;
    const operation = cluster.members.find(({ incarnation }) => incarnation === subject)?.operation;
    if (cluster.open.some(({ id }) => id === operation)) return operation;
  }
  return cluster.open[0]?.id;
}

function choose(assessment: Assessment, newId: NewId, guard: Guard | undefined): Plan {
  const { cluster, input } = assessment;
  const applyFirst = (rules: Rule[]): Plan | undefined => {
    for (const rule of rules) {
      const events = rule(assessment, newId);
      if (events.length > 0) return act(...events);
    }
    return undefined;
  };

  if (assessment.halt) return blocked(assessment.halt);
  const unannounced = cluster.departed.find((member) => member.unannounced);
  if (unannounced) return { kind: 'announce', member: unannounced };
  const bookkeeping = applyFirst(BOOKKEEPING);
  if (bookkeeping) return bookkeeping;
  if (cluster.destroyed) return cluster.open.length > 0 ? wait() : { kind: 'settled' };

  if (cluster.paused) {
    if (cluster.step) return act(withdrawal(cluster.step));
    if (isSettled(assessment)) return { kind: 'settled' };
    return wait(clusterPaused(cluster.name));
  }

  // Until its import is finished, a cluster is not repaired, and none of its learners is promoted.
  if (isImporting(cluster.spec))
    return planStep(assessment, newId, guard) ?? (cluster.open.length > 0 ? wait() : { kind: 'settled' });
  // Nothing is worth changing in a cluster that is about to be replaced.
  if (cluster.successor)
    return cluster.step ? act(withdrawal(cluster.step)) : (applyFirst([cutOver]) ?? wait());

  // The `place` rule has found nothing to do, so any member that is still unplaced has no free ports.
  const portless = unplaced(cluster, input).map(({ host }) => noFreePorts(host));
  if (!cluster.bootstrap)
    return portless.length > 0 ? blocked(...portless) : (applyFirst([bootstrap]) ?? wait());

  const next = applyFirst(CHANGES) ?? planStep(assessment, newId, guard);
  if (next?.kind === 'act') return next;
  const obstacles = [...portless, ...repairObstacles(assessment)];
  if (obstacles.length > 0) return blocked(...obstacles, ...(next && 'reasons' in next ? next.reasons : []));
  return next ?? (isSettled(assessment) ? { kind: 'settled' } : wait());
}

export type Planner = (assessment: Assessment, newId: NewId) => Plan;

/**
 * Returns the one next thing to do for a cluster. It depends only on the state and the observations, never on an
 * earlier plan, so any controller can take over at any point. Reasons that concern a single member's progress come from
 * `explainMember`.
 */
export function plan(assessment: Assessment, newId: NewId, guard?: Guard): Plan {
  const next = choose(assessment, newId, guard);
  return next.kind === 'act'
    ? { ...next, operation: findOwningOperation(next.events, assessment.cluster) }
    : next;
}
