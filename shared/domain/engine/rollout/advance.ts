import type { Reason } from '../../../contracts/errors.ts';
import type { ClusterEvent } from '../../../contracts/events.ts';
import { ROLLOUTS } from '../../../operations/rollouts.ts';
import { interrupts, isRolloutStep } from '../../../operations/steps.ts';
import { rolloutFailed } from '../../../reasons/rollouts.ts';
import type { Assessment, ObservedMember } from '../../health/assessment.ts';
import { isWanted, type Member, memberRef } from '../../model/state.ts';
import { endOperations } from '../goals.ts';
import { completion, type NewId, type Rule, type StepRule, wait, withdrawal } from '../rule.ts';
import { isServing, launchResult } from './phases.ts';

/** Returns the next step of the open rollout, from its first phase that has something left to do. */
export const nextRolloutStep: StepRule = (membership) => {
  const { rollout } = membership;
  if (!rollout) return undefined;
  if (rollout.failure) return wait();
  for (const phase of ROLLOUTS[rollout.kind].phases) {
    const next = phase(membership, rollout);
    if (next) return next;
  }
  return undefined;
};

const revert = (member: Member, newId: NewId, reason?: Reason): ClusterEvent[] =>
  member.fallback
    ? [
        {
          type: 'rollout.reverted',
          ...memberRef(member),
          launch: { ...member.fallback, id: newId() },
          reason,
        },
      ]
    : [];

/** Withdraws the open step, if it belongs to the rollout. */
export const withdrawRolloutStep = ({ cluster: { step } }: Assessment): ClusterEvent[] =>
  step && isRolloutStep(step.action) ? [withdrawal(step)] : [];

/** Ends a rollout early. A member that may already run on its new launch stays on it, unless it then fails. */
export function stopRollout(assessment: Assessment, newId: NewId): ClusterEvent[] {
  if (!assessment.cluster.rollout) return [];
  const untouched = assessment.members.filter(
    (it) => it.own && (!launchResult(it) || launchResult(it)?.failure),
  );
  return [
    ...withdrawRolloutStep(assessment),
    ...untouched.flatMap((member) => revert(member, newId)),
    { type: 'rollout.ended', outcome: 'stopped' },
  ];
}

/** Whether the wait for a reverted member is over. */
function isBack(member: ObservedMember | undefined, generation: number): boolean {
  if (!member || !isWanted(member) || member.drain || member.presence === 'silent') return true;
  if ((member.own?.decision.generation ?? -1) < generation) return false;
  const result = launchResult(member);
  return isServing(member) || result?.failure !== undefined || result?.stable === true;
}

/** Advances or reverts a member whose step was under way when its rollout was stopped. */
function finishLastMember(assessment: Assessment, newId: NewId): ClusterEvent[] {
  return assessment.members.flatMap((member): ClusterEvent[] => {
    const result = member.fallback && launchResult(member);
    if (result?.failure) return revert(member, newId, result.failure);
    return result?.stable ? [{ type: 'rollout.advanced', ...memberRef(member) }] : [];
  });
}

/** Records the result of each member's step, and ends the rollout after the last one or after one that failed. */
export const advanceRollout: Rule = (assessment, newId) => {
  const { cluster, members } = assessment;
  const { rollout, step } = cluster;
  if (!rollout) return finishLastMember(assessment, newId);
  const fail = (reason: Reason) => [
    ...stopRollout(assessment, newId),
    ...endOperations(cluster, 'operation.failed', reason, [rollout.id]),
  ];
  if (rollout.failure) {
    const { member, generation, reason } = rollout.failure;
    const failed = members.find(({ incarnation }) => incarnation === member);
    return isBack(failed, generation) ? fail(reason) : [];
  }
  const refusal = members.find(({ own }) => step && own?.step?.id === step.id)?.own?.step;
  if (refusal?.state === 'blocked' && refusal.reason && withdrawRolloutStep(assessment).length > 0)
    return fail(refusal.reason);

  // A member that became unwanted during its step may still fail, and its removal may need its vote.
  const due = members.filter(
    (member) => (isWanted(member) || member.fallback) && !rollout.done.includes(member.incarnation),
  );
  for (const member of due) {
    const cause = member.fallback && launchResult(member)?.failure;
    if (cause && cause.code === 'member-removed' && !isWanted(member)) continue;
    if (cause) {
      // Whether the member's data still suits its fallback is left for etcd to decide.
      const reason = rolloutFailed(cluster.name, rollout.kind, member.host, rollout.version, cause);
      return [...withdrawRolloutStep(assessment), ...revert(member, newId, reason)];
    }
    if (!ROLLOUTS[rollout.kind].isMemberDone(member, rollout, assessment)) continue;
    const advanced: ClusterEvent = { type: 'rollout.advanced', ...memberRef(member) };
    return step?.action.member === member.incarnation && withdrawRolloutStep(assessment).length > 0
      ? [advanced, completion(step)]
      : [advanced];
  }
  if (due.length > 0 || ROLLOUTS[rollout.kind].isComplete?.(assessment) === false) return [];
  // A restore starts its members on the earlier settings and version, so the rollout must not be reported as done.
  if (cluster.successor) return [];
  const ended: ClusterEvent = { type: 'rollout.ended', outcome: 'done' };
  return step && isRolloutStep(step.action) && !interrupts(step.action) ? [ended, completion(step)] : [ended];
};
