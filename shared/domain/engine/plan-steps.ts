import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { Action, Step } from '../../contracts/steps.ts';
import { stepDown } from '../../operations/drain/plan.ts';
import { nextTakeoverStep } from '../../operations/import/plan.ts';
import { join } from '../../operations/membership/join.ts';
import { leave, removeUnhealthy } from '../../operations/membership/leave.ts';
import { canRemoveItself, keepsOwnRemoval } from '../../operations/membership/own-removal.ts';
import { isOwnRemoval } from '../../operations/membership/steps.ts';
import { updatePeer } from '../../operations/readdress/plan.ts';
import { nextReload } from '../../operations/reload-tls/plan.ts';
import { disarmCorrupt } from '../../operations/repair/integrity.ts';
import { describeStep, hasEffect, stepDefinition } from '../../operations/steps.ts';
import { cancelDowngrade } from '../../operations/upgrade/plan.ts';
import { asksForLogin } from '../../reasons/login.ts';
import { noExecutor } from '../../reasons/quorum.ts';
import { BY_ITSELF } from '../../runtime/words.ts';
import { hasLeft } from '../health/assess.ts';
import type { Assessment, Membership, ObservedMember } from '../health/assessment.ts';
import { currentMembership } from '../health/membership.ts';
import { quorumStatus } from '../health/verdict.ts';
import { isWanted } from '../model/state.ts';
import { actionNeeds, checkCapabilities, hostNeeds } from './capabilities.ts';
import { type Guard, guard as safetyGuard } from './guard.ts';
import { nextRequestedStep } from './requested-steps.ts';
import { nextRolloutStep } from './rollout/advance.ts';
import {
  act,
  blocked,
  type Hold,
  isHold,
  type NewId,
  type Plan,
  type StepRule,
  wait,
  withdrawal,
} from './rule.ts';

/**
 * The rules in order of priority. Repairs come before joins, and joins before removals, so that each step starts from
 * the strongest cluster.
 */
const STEP_RULES: StepRule[] = [
  removeUnhealthy,
  disarmCorrupt,
  updatePeer,
  stepDown,
  cancelDowngrade,
  join,
  leave,
  nextReload,
  nextRolloutStep,
];

/** Returns the first step that is both needed and safe, or why there is none, or undefined if none is needed. */
export function nextAction(membership: Membership, guard: Guard = safetyGuard): Action | Hold | undefined {
  const held: Hold[] = [];
  for (const rule of membership.takeover ? [nextTakeoverStep] : STEP_RULES) {
    const proposal = rule(membership);
    if (!proposal) continue;
    if (isHold(proposal)) {
      held.push(proposal);
      continue;
    }
    const objection = guard(proposal, membership);
    if (!objection) return proposal;
    held.push(blocked(objection));
  }
  // A requested step waits for all other changes, so that it never hides why one of them is held up.
  const requested = held.length === 0 ? nextRequestedStep(membership) : undefined;
  const objection = requested && guard(requested, membership);
  if (objection) return blocked(objection);
  if (held.length === 0) return requested;
  const kind = held.some((hold) => hold.kind === 'blocked') ? 'blocked' : 'wait';
  return { kind, reasons: held.flatMap(({ reasons }) => reasons) };
}

/** Returns the members whose agents could execute an action, best first. */
function rankExecutors(action: Action, { members, leader }: Assessment): ObservedMember[] {
  const { executor } = stepDefinition(action);
  if (executor === 'own-agent')
    return members.filter(({ own, incarnation }) => own && incarnation === action.member);
  const able = members.filter(
    ({ own, role, incarnation }) =>
      own && role === 'voter' && (executor === 'any-voter' || incarnation !== action.member),
  );
  const serving = able.filter(({ health, own }) => health === 'up' && own?.quorum);
  const merit = (member: ObservedMember) =>
    Number(isWanted(member) && !member.drain) * 2 + Number(member.id === leader);
  return (serving.length > 0 ? serving : able).toSorted((a, b) => merit(b) - merit(a));
}

/**
 * Returns why a member's agent is too old for an action, or for its assignment, without which it never sees the step.
 */
function checkExecutor(
  { host }: ObservedMember,
  action: Action,
  { cluster, input }: Assessment,
): Reason | undefined {
  return checkCapabilities([...actionNeeds(action), ...hostNeeds(host, cluster)], [host], input);
}

function stepProgress(step: Step, executor: ObservedMember): Hold {
  const progress = executor.own?.step?.id === step.id ? executor.own.step : undefined;
  const definition = stepDefinition(step.action);
  const reason: Reason = progress?.reason ?? {
    code: 'step-running',
    host: step.action.host,
    message:
      'participle' in definition
        ? `${executor.host} is being ${definition.participle}, and the next member waits until it serves again`
        : `the agent on ${executor.host} is asking etcd to ${describeStep(step.action)}`,
    hint: BY_ITSELF,
  };
  const needsPerson = progress?.state === 'blocked' || asksForLogin(reason) || reason.code === 'root-needed';
  return needsPerson ? blocked(reason) : wait(reason);
}

/**
 * Whether the open step is a removal that has just taken effect. The guard would mistake its member for a failed one.
 */
function isBeingConfirmed(assessment: Assessment): boolean {
  const { cluster, members, memberList } = assessment;
  const action = cluster.step?.action;
  const removed = members.find(
    ({ incarnation }) => hasEffect(action, 'removes') && incarnation === action?.member,
  );
  return removed !== undefined && hasLeft(removed, memberList) && quorumStatus(assessment).quorum === 'held';
}

/** Keeps the one open step equal to the step that is needed now, with an executor whose agent reports. */
export function planStep(assessment: Assessment, newId: NewId, guard?: Guard): Plan | undefined {
  const { step, name } = assessment.cluster;
  const action = nextAction(currentMembership(assessment), guard);
  if (action && isHold(action) && isBeingConfirmed(assessment)) return wait();
  if (!action || isHold(action)) return step ? act(withdrawal(step)) : action;

  // A member that is to stay stopped is told so by its assignment, which persists, and not by a step.
  if (hasEffect(action, 'stops')) {
    const halted: ClusterEvent = { type: 'membership.halted', member: action.member, host: action.host };
    return step ? act(withdrawal(step), halted) : act(halted);
  }

  const candidates = rankExecutors(action, assessment);
  const executors = candidates.filter((it) => !checkExecutor(it, action, assessment));
  const opening = (executor: string): ClusterEvent => ({
    type: 'step.opened',
    step: { id: newId(), action, executor },
  });
  if (step) {
    const executor = executors.find(({ incarnation }) => incarnation === step.executor);
    const stillNeeded =
      describeStep(step.action) === describeStep(action) && step.action.member === action.member;
    const leaving = assessment.members.find(({ incarnation }) => incarnation === step.executor);
    // One decision passes the step on, because a later one would choose the member's own agent again.
    if (stillNeeded && isOwnRemoval(step) && leaving && executors[0])
      return keepsOwnRemoval(step, assessment)
        ? stepProgress(step, leaving)
        : act(withdrawal(step), opening(executors[0].incarnation));
    const unchanged =
      !('peerUrl' in action && 'peerUrl' in step.action) || action.peerUrl === step.action.peerUrl;
    return executor && stillNeeded && unchanged ? stepProgress(step, executor) : act(withdrawal(step));
  }
  const [executor] = executors;
  if (!executor) {
    const outdated = candidates.flatMap((it) => checkExecutor(it, action, assessment) ?? []);
    if (outdated.length > 0) return blocked(...outdated);
    return wait(noExecutor(name, describeStep(action)));
  }
  return act(opening(canRemoveItself(action, assessment) ? action.member : executor.incarnation));
}
