// An operation is done when all its goals hold. This file says when a goal holds, and when it never will.
// A goal waits either for a member, or for a task that can be cancelled as a whole.

import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { Goal, MemberGoal } from '../../contracts/steps.ts';
import { explainUncertified } from '../../operations/reload-tls/progress.ts';
import type { Assessment, ObservedMember } from '../health/assessment.ts';
import { freshObservation } from '../health/evidence.ts';
import { quorumStatus } from '../health/verdict.ts';
import {
  type Cluster,
  isWanted,
  type Member,
  memberRef,
  stepRequests,
  wantedMemberOn,
} from '../model/state.ts';

export const untilGone = (member: Member): MemberGoal => ({ until: 'gone', ...memberRef(member) });
export const untilVoter = (host: string): MemberGoal => ({ until: 'voter', host });

function isGone(incarnation: string, { cluster, input }: Assessment): boolean {
  if (cluster.members.some((member) => member.incarnation === incarnation)) return false;
  const member = cluster.departed.find((departed) => departed.incarnation === incarnation);
  if (member?.unannounced) return false;
  if (!member || member.retired || input.host(member.host).presence === 'silent') return true;
  // A host that is gone for good must not hold anything up, and it takes seconds to be sure that it is gone. So its
  // agent's confirmation is awaited only if the host has shown that it is up.
  const heldGeneration = freshObservation(member, input)?.observation.decision.generation ?? -1;
  return !member.wasUp && heldGeneration < (member.unwantedSince ?? 0);
}

/**
 * The goals that finish a restore. A founder whose host is away is not awaited: it restores the same seed when it
 * returns.
 */
export const restoreGoals = ({ cluster, members }: Assessment): MemberGoal[] => [
  ...members
    .filter((member) => isWanted(member) && member.founder && !member.drain && member.presence !== 'silent')
    .map(({ host }) => untilVoter(host)),
  ...cluster.departed.filter(({ retired }) => !retired).map(untilGone),
];

function isFinished(goal: Exclude<Goal, MemberGoal>, assessment: Assessment): boolean {
  const { until, task } = goal;
  // The decision that closes a requested step also ends its operation.
  if (until === 'executed') return false;
  if (until === 'certified') return explainUncertified(goal, assessment).length === 0;
  if (until !== 'restored') return !openTasks(assessment.cluster).includes(task);
  return (
    assessment.cluster.incarnation === task &&
    quorumStatus(assessment).quorum === 'held' &&
    restoreGoals(assessment).every((goal) => goalHolds(goal, 0, assessment))
  );
}

/**
 * Only the member's own agent can confirm a drain. A silent agent may be cut off with its etcd running, or may boot
 * later and start etcd from an assignment that says to run.
 */
const staysStopped = ({ role, drain, own, stage }: ObservedMember): boolean =>
  role === 'none' ||
  (drain?.halted === true &&
    stage === 'stopped' &&
    own?.stage === 'stopped' &&
    // An etcd that a rollout has just started again keeps the stage `stopped` until it answers.
    !own.process &&
    own.decision.generation >= (drain.haltedSince ?? 0));

/** Whether a goal holds, for an operation that began at `generation`. */
export function goalHolds(goal: Goal, generation: number, assessment: Assessment): boolean {
  if ('task' in goal) return isFinished(goal, assessment);
  if (goal.until === 'gone') return isGone(goal.member, assessment);
  const onHost = assessment.members.filter(({ host }) => host === goal.host);
  if (goal.until === 'stopped') return onHost.every(staysStopped);
  const member = onHost.find(isWanted);
  if (member?.role !== 'voter' || member.stage !== 'voter' || member.health === 'down') return false;
  const { own } = member;
  return (
    goal.until === 'voter' || (own?.stage === 'voter' && own.quorum && own.decision.generation >= generation)
  );
}

/** Whether the wanted membership has changed so that a goal will never hold. */
export function isContradicted(goal: Goal, cluster: Cluster): boolean {
  if ('task' in goal) return false;
  const wanted = wantedMemberOn(cluster, goal.host);
  switch (goal.until) {
    case 'voter':
      return wanted === undefined;
    case 'serving':
      return wanted === undefined || wanted.drain !== undefined;
    case 'stopped':
      return wanted !== undefined && (wanted.role !== 'none' || wanted.addSent) && wanted.drain === undefined;
    case 'gone':
      return wanted?.incarnation === goal.member;
  }
}

function goalSubject(goal: Goal): string {
  if ('task' in goal) return goal.task;
  return 'member' in goal ? goal.member : goal.host;
}

export const sameGoal = (a: Goal, b: Goal): boolean =>
  a.until === b.until && goalSubject(a) === goalSubject(b);

export const tlsTasks = ({ spec: { pki } }: Cluster): string[] =>
  [pki?.rotation?.id ?? [], pki?.tlsSwitch?.id ?? []].flat();

/** Returns the ids of all that is under way as a whole, and that `cancel` may therefore be able to call off. */
export const openTasks = (cluster: Cluster): string[] =>
  [
    cluster.rollout?.id,
    cluster.successor?.incarnation,
    cluster.spec.imported?.task,
    ...tlsTasks(cluster),
    ...cluster.orders.map(({ id }) => id),
    ...stepRequests(cluster).map(({ goal }) => goal.task),
  ].filter((id) => id !== undefined);

/** Ends the operations that wait for these tasks. Use it whenever a task ends early, or they would count as done. */
export const endOperations = (
  { open }: Cluster,
  type: 'operation.superseded' | 'operation.failed',
  reason: Reason,
  tasks: string[],
): ClusterEvent[] =>
  open
    .filter(({ goals }) => goals.some((goal) => 'task' in goal && tasks.includes(goal.task)))
    .map(({ id }) => ({ type, operation: id, reason }));
