import type { Action } from '../contracts/steps.ts';
import { disarmStep } from './alarms/steps.ts';
import { defragStep } from './defrag/steps.ts';
import { stepDownStep } from './drain/steps.ts';
import { handBackStep, takeOverStep } from './import/steps.ts';
import { addLearnerStep, promoteStep, removeStep } from './membership/steps.ts';
import { moveLeaderStep } from './move-leader/steps.ts';
import { updatePeerStep } from './readdress/steps.ts';
import { reloadTlsStep } from './reload-tls/steps.ts';
import { restartStep } from './restart/steps.ts';
import type { ActionOf, Effect, StepDefinition } from './step-definition.ts';
import { cancelDowngradeStep } from './upgrade/steps.ts';

/** Every kind of step. A kind that is added to `Action` and is missing here is a type error. */
const STEPS: { [Kind in Action['kind']]: StepDefinition<ActionOf<Kind>> } = {
  'add-learner': addLearnerStep,
  promote: promoteStep,
  remove: removeStep,
  'update-peer': updatePeerStep,
  'step-down': stepDownStep,
  restart: restartStep,
  'reload-tls': reloadTlsStep,
  'take-over': takeOverStep,
  'hand-back': handBackStep,
  defrag: defragStep,
  disarm: disarmStep,
  'move-leader': moveLeaderStep,
  'cancel-downgrade': cancelDowngradeStep,
};

export const stepDefinition = ({ kind }: Action): StepDefinition => STEPS[kind];

/** Whether this release knows the kind of a step that it reads in the log. */
export const isKnownStep = ({ kind }: Action): boolean => Object.hasOwn(STEPS, kind);

export const describeStep = (action: Action): string => stepDefinition(action).describe(action);

export const hasEffect = (action: Action | undefined, ...effects: Effect['effect'][]): boolean =>
  action !== undefined && effects.includes(stepDefinition(action).effect);

/** Whether a step takes its member out of service for a while. */
export const interrupts = (action: Action): boolean => hasEffect(action, 'restarts', 'pauses');

export const isRolloutStep = (action: Action): boolean =>
  interrupts(action) || (stepDefinition(action).endsRollout?.(action) ?? false);

export const allowsDowntime = (action: Action): boolean => 'allowDowntime' in action && action.allowDowntime;
