// An operation that consists of one step needs no rule, event or state of its own: its goal holds the step.

import type { Action, Goal } from '../../contracts/steps.ts';
import { describeStep } from '../../operations/steps.ts';
import { stepLostItsMember } from '../../reasons/clusters.ts';
import type { Cluster, Member } from '../model/state.ts';
import { isWanted, stepRequests } from '../model/state.ts';
import type { OperationRequest } from './request.ts';
import type { NewId, Rule, StepRule } from './rule.ts';
import { withdrawal } from './rule.ts';

const isSameStep = (a: Action, b: Action): boolean => a.kind === b.kind && a.member === b.member;

/** Asks for one step on a voter. A repeat of the latest such command follows the operation that is already open. */
export function requestStep(cluster: Cluster, action: Action, newId: NewId): OperationRequest {
  const last = stepRequests(cluster).at(-1)?.goal;
  const goal: Goal =
    last && isSameStep(last.action, action) ? last : { until: 'executed', task: newId(), action };
  return { ok: true, events: [], goals: [goal] };
}

/** Returns the operation that has asked for a step, if one has. */
export const findRequester = (cluster: Cluster, action: Action): string | undefined =>
  stepRequests(cluster).find(({ goal }) => isSameStep(goal.action, action))?.operation;

const hasItsMember = (action: Action, members: Member[]): boolean =>
  members.some((it) => it.incarnation === action.member && isWanted(it) && !it.drain);

/** Proposes the oldest step that an operation has asked for. */
export const nextRequestedStep: StepRule = ({ requestedSteps, members }) =>
  requestedSteps.find((action) => hasItsMember(action, members));

/** Ends an operation once its executor reports the step done, or once its member is drained or is leaving. */
export const finishRequestedStep: Rule = ({ cluster, members }) => {
  const { step } = cluster;
  for (const {
    operation,
    goal: { action },
  } of stepRequests(cluster)) {
    const isOpen = step !== undefined && isSameStep(step.action, action);
    if (isOpen && members.some(({ own }) => own?.step?.id === step.id && own.step.state === 'done'))
      return [
        { type: 'step.closed', step: step.id, outcome: 'done' },
        { type: 'operation.done', operation },
      ];
    if (hasItsMember(action, members)) continue;
    const reason = stepLostItsMember(cluster.name, action.host, describeStep(action));
    return [...(isOpen ? [withdrawal(step)] : []), { type: 'operation.superseded', operation, reason }];
  }
  return [];
};
