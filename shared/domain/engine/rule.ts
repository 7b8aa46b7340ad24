import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { Action, Step } from '../../contracts/steps.ts';
import type { Assessment, Membership } from '../health/assessment.ts';
import type { Departed } from '../model/state.ts';

export type NewId = () => string;

/** Why the planner does not act. `blocked` is a wait that will probably not end without a person. */
export interface Hold {
  kind: 'wait' | 'blocked';
  reasons: Reason[];
}

export type Plan =
  /** Append these events as one decision. */
  | { kind: 'act'; events: ClusterEvent[]; operation?: string }
  /** Append this member's `removed` event. */
  | { kind: 'announce'; member: Departed }
  | Hold
  | { kind: 'settled' };

/** A rule that the planner can apply at once, with no call to etcd. It returns no events if there is nothing to do. */
export type Rule = (assessment: Assessment, newId: NewId) => ClusterEvent[];

/**
 * Returns the next step that one kind of change needs, or why it cannot be taken yet, or undefined if none is needed.
 */
export type StepRule = (membership: Membership) => Action | Hold | undefined;

export const isHold = (value: Action | Hold): value is Hold => 'reasons' in value;
export const act = (...events: ClusterEvent[]): Plan => ({ kind: 'act', events });
export const wait = (...reasons: Reason[]): Hold => ({ kind: 'wait', reasons });
export const blocked = (...reasons: Reason[]): Hold => ({ kind: 'blocked', reasons });

export const withdrawal = (step: Step): ClusterEvent => ({
  type: 'step.closed',
  step: step.id,
  outcome: 'withdrawn',
});

export const completion = (step: Step): ClusterEvent => ({
  type: 'step.closed',
  step: step.id,
  outcome: 'done',
});
