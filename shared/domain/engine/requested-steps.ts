// An operation that consists of one step needs no rule, event or state of its own: its goal holds the step.

import type { ClusterEvent } from '../../contracts/events.ts';
import type { Action } from '../../contracts/steps.ts';
import { describeStep } from '../../operations/steps.ts';
import { stepLostItsMember, stepMemberDown, stepReplaced } from '../../reasons/clusters.ts';
import type { Assessment, Membership, ObservedMember } from '../health/assessment.ts';
import { type Cluster, isWanted, stepRequests } from '../model/state.ts';
import { endOperations } from './goals.ts';
import type { OperationRequest } from './request.ts';
import { completion, type NewId, type Rule, withdrawal } from './rule.ts';

const isSameStep = (a: Action, b: Action): boolean => a.kind === b.kind && a.member === b.member;

/**
 * Asks for one step on a member that is up. A repeat follows the open operation. A request for the same kind of step on
 * another member supersedes it.
 */
export function requestStep(cluster: Cluster, action: Action, newId: NewId): OperationRequest {
  const open = stepRequests(cluster).find(({ goal }) => goal.action.kind === action.kind)?.goal;
  if (open && isSameStep(open.action, action)) return { ok: true, events: [], goals: [open] };
  const reason = stepReplaced(cluster.name, describeStep(action));
  return {
    ok: true,
    events: endOperations(cluster, 'operation.superseded', reason, open ? [open.task] : []),
    goals: [{ until: 'executed', task: newId(), action }],
  };
}

/** Returns the operation that has asked for a step, if one has. */
export const findRequester = (cluster: Cluster, action: Action): string | undefined =>
  stepRequests(cluster).find(({ goal }) => isSameStep(goal.action, action))?.operation;

const findMember = (action: Action, members: ObservedMember[]): ObservedMember | undefined =>
  members.find((it) => it.incarnation === action.member && isWanted(it) && !it.drain);

/** Returns the oldest step that an operation has asked for. */
export const nextRequestedStep = ({ requestedSteps, members }: Membership): Action | undefined =>
  requestedSteps.find((action) => findMember(action, members));

/** Returns the event that ends the operation that has asked for a step, or undefined if it goes on. */
function findEnding(
  operation: string,
  action: Action,
  { cluster, members }: Assessment,
): ClusterEvent | undefined {
  const { name, step } = cluster;
  const reports = step && isSameStep(step.action, action) ? members.map(({ own }) => own?.step) : [];
  const progress = reports.find((it) => it?.id === step?.id);
  if (progress?.state === 'done') return { type: 'operation.done', operation };
  if (progress?.state === 'blocked' && progress.reason)
    return { type: 'operation.failed', operation, reason: progress.reason };
  const member = findMember(action, members);
  const what = describeStep(action);
  if (!member)
    return { type: 'operation.superseded', operation, reason: stepLostItsMember(name, action.host, what) };
  // If the step waited for the member to return, it could run days later, when nobody expects it.
  if (member.health !== 'down' || member.interrupted) return undefined;
  return { type: 'operation.failed', operation, reason: stepMemberDown(name, action.host, what) };
}

/** Ends an operation once its step is done or refused, or once its member is down, drained or leaving. */
export const finishRequestedStep: Rule = (assessment) => {
  const { step } = assessment.cluster;
  for (const { operation, goal } of stepRequests(assessment.cluster)) {
    const ending = findEnding(operation, goal.action, assessment);
    if (!ending) continue;
    if (!step || !isSameStep(step.action, goal.action)) return [ending];
    return [ending.type === 'operation.done' ? completion(step) : withdrawal(step), ending];
  }
  return [];
};
