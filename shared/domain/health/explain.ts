import type { Reason } from '../../contracts/errors.ts';
import type { MemberGoal } from '../../contracts/steps.ts';
import { hasEffect } from '../../operations/steps.ts';
import { agentSilent, hostAwaited } from '../../reasons/hosts.ts';
import { inProgress, joinerDrained, joinQueued, memberDrained } from '../../reasons/members.ts';
import { findPredecessor, isWanted } from '../model/state.ts';
import { hasLeft } from './assess.ts';
import type { Assessment, ObservedMember } from './assessment.ts';
import { freshObservation, observedFault } from './evidence.ts';
import { explainNotServing } from './not-serving.ts';
import { isStarting } from './verdict.ts';

/** The fault that a member's own agent reports. The logged reason is used only while that agent is silent. */
export const memberFault = ({ own, stranded, reason }: ObservedMember): Reason | undefined =>
  own ? observedFault(own) : (stranded ?? reason);

function explainNotAdded(
  member: ObservedMember,
  { cluster, members, input }: Assessment,
): Reason | undefined {
  const { host } = member;
  if (!input.fleet.hosts.has(host)) return hostAwaited(host);
  if (input.fleet.hosts.get(host)?.drained) return joinerDrained(host);
  if (member.presence !== 'online') return agentSilent(host, ', so its member cannot join');
  if (findPredecessor(member, members))
    return inProgress('old-member-leaving', host, `${host} gets its new member once the old one has left`);
  if (!member.own?.ready) return inProgress('host-checking', host, `${host} is running its host checks`);
  if (!cluster.bootstrap) {
    const message = `${host} is ready, and starts once a majority of the hosts has booted`;
    return inProgress('majority-awaited', host, message);
  }
  const learner = members.find(({ role }) => role === 'learner');
  return (
    learner && joinQueued(cluster.name, host, learner.host, learner.health === 'up' || isStarting(learner))
  );
}

/** etcd serves no read while it rewrites its database, which looks like a lost quorum to its agent. */
function isDefragmenting({ own, because }: ObservedMember, { cluster: { step } }: Assessment): boolean {
  const progress =
    step && hasEffect(step.action, 'pauses') && own?.step?.id === step.id ? own.step : undefined;
  const answers = because === undefined || because === 'cut-off';
  return answers && progress?.state === 'waiting' && !progress.reason;
}

/** A restarted member is not expected to answer until its new etcd has stayed up for a while. */
function isRestarting(
  { incarnation, own, launch }: ObservedMember,
  { cluster: { step } }: Assessment,
): boolean {
  if (!own || !hasEffect(step?.action, 'restarts') || step?.action.member !== incarnation) return false;
  return !(own.launch?.id === launch?.id && own.launch?.stable);
}

/** Returns why a member is not a serving voter, or undefined if it is one or if only the planner holds it back. */
export function explainMember(member: ObservedMember, assessment: Assessment): Reason | undefined {
  const { host } = member;
  if (hasLeft(member, assessment.memberList))
    return inProgress('step-running', host, `the removal of ${host} has yet to be confirmed`);
  if (member.drain?.halted && member.health !== 'up') return memberDrained(host);
  if (assessment.cluster.successor?.survivor === member.incarnation) {
    const message = `${host} is stopped, so that ${assessment.cluster.name} can be recovered from its data`;
    return inProgress('salvaging', host, message);
  }
  const fault = memberFault(member);
  // A failed member's stage changes only a moment after it answers again, and only if its agent reports.
  const isOver = member.health !== 'down' && (member.own ?? member).stage === 'failed';
  if (fault && !isOver) return fault;
  if (member.role === 'none') return explainNotAdded(member, assessment);
  const absence = explainNotServing(member, assessment);
  if (absence && isDefragmenting(member, assessment)) {
    const message = `${host} is being defragmented, and the next member waits until it serves again`;
    return inProgress('step-running', host, message);
  }
  return absence && isRestarting(member, assessment)
    ? inProgress('restarting', host, `${host} is being restarted`)
    : absence;
}

/** Returns why a goal does not hold, as far as one member is the cause. */
export function explainGoal(goal: MemberGoal, assessment: Assessment): Reason | undefined {
  const { host } = goal;
  const { cluster, members, input } = assessment;
  const stopping = inProgress(
    'etcd-stopping',
    host,
    `the agent on ${host} has yet to confirm that its etcd has stopped`,
  );
  if (goal.until === 'gone') {
    const departed = cluster.departed.find(({ incarnation }) => incarnation === goal.member);
    if (departed?.released) {
      const message = `the agent on ${host} has yet to confirm that it has let go of its member`;
      return inProgress('release-pending', host, message);
    }
    const reason = departed && freshObservation(departed, input)?.observation.reason;
    // An etcd is expected to exit when its member is removed, so that is no fault.
    return departed && (reason && reason.code !== 'member-removed' ? reason : stopping);
  }
  const member = members.find((it) => it.host === host && (goal.until === 'stopped' || isWanted(it)));
  if (!member) return undefined;
  if (goal.until === 'stopped') {
    if (!member.drain?.halted) return undefined;
    if (!member.own) return agentSilent(host, ', so it is not known whether its etcd has stopped');
    return member.own.reason ?? stopping;
  }
  return explainMember(member, assessment) ?? (member.own ? undefined : agentSilent(host, ''));
}
