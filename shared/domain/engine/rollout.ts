import type { Reason } from '../../contracts/errors.ts';
import { type ClusterEvent, isRunningStage } from '../../contracts/events.ts';
import type { Action } from '../../contracts/steps.ts';
import { disarmsCorrupt } from '../../operations/repair/integrity.ts';
import { BY_ITSELF, list } from '../../runtime/words.ts';
import type { Assessment, Membership, ObservedMember } from '../health/assessment.ts';
import { isFull, quorumStatus } from '../health/verdict.ts';
import {
  interrupts,
  isWanted,
  type Member,
  memberRef,
  type RolloutState,
  sameSettings,
  versionKeptBy,
} from '../model/state.ts';
import { type NewId, type Rule, type StepRule, wait, withdrawal } from './rule.ts';
import { endOperations } from './tasks.ts';

export const isOfRollout = (action: Action): boolean =>
  interrupts(action) || (action.kind === 'disarm' && !disarmsCorrupt(action));

export const isChanging = (member: Member): boolean => !isWanted(member) || member.role !== 'voter';

export function rolloutStep(member: ObservedMember, rollout: RolloutState): Action {
  const { id, kind, tuning, version, allowDowntime, compact = false } = rollout;
  const target = { ...memberRef(member), memberId: member.id ?? '0', allowDowntime };
  if (kind === 'defrag') return { kind, ...target, compact };
  const etcdVersion = version ?? member.launch?.etcdVersion ?? versionKeptBy(member, tuning.etcdVersion);
  return { kind: 'restart', ...target, launch: { ...tuning, id, etcdVersion } };
}

/** A turn that has begun is finished first. Then come those that cost nothing, and last of all the leader. */
function rankOf(member: ObservedMember, { leader, rollout }: Membership): number {
  if (member.incarnation === rollout?.begun) return 0;
  if (member.id === leader) return 4;
  if (member.drain || member.presence !== 'online') return 3;
  return member.health === 'down' ? 1 : 2;
}

/** Gives the next member its turn, or clears the alarm once all have been defragmented. */
export const nextRolloutStep: StepRule = (membership) => {
  const { cluster, rollout, members } = membership;
  if (!rollout) return undefined;
  if (rollout.failure || membership.awaitsSnapshot) return wait();
  const changing = members.filter(isChanging).map(({ host }) => host);
  if (changing.length > 0) {
    return wait({
      code: 'membership-first',
      message: `the ${rollout.kind} of ${cluster} goes on once ${list([...new Set(changing)])} ${new Set(changing).size === 1 ? 'has' : 'have'} joined or left`,
      hint: `To call it off: quorate cancel ${cluster}`,
    });
  }
  const [member] = members
    .filter(({ incarnation }) => !rollout.done.includes(incarnation))
    .sort((a, b) => rankOf(a, membership) - rankOf(b, membership));
  const lingering = members.find((other) => other !== member && other.interrupted && other.own);
  if (member && lingering) {
    return wait({
      code: 'step-running',
      host: lingering.host,
      message: `${lingering.host} may still be in a turn that was called off, and ${member.host} waits for it`,
      hint: BY_ITSELF,
    });
  }
  if (member) return member.drain || member.presence !== 'online' ? wait() : rolloutStep(member, rollout);
  const [first] = members;
  return rollout.kind === 'defrag' && membership.full && first?.id !== undefined
    ? { kind: 'disarm', ...memberRef(first), memberId: first.id }
    : undefined;
};

const serves = ({ own, stage }: ObservedMember): boolean =>
  stage === 'voter' && own?.stage === 'voter' && own.quorum;

/** What a member's agent says of the launch that the log has given it. */
export const launchResult = ({ own, launch }: ObservedMember) =>
  launch && own?.launch?.id === launch.id ? own.launch : undefined;

function isMemberDone(member: ObservedMember, rollout: RolloutState, assessment: Assessment): boolean {
  const { step } = assessment.cluster;
  const { own, launch, fallback } = member;
  if (rollout.kind === 'defrag') {
    const done = step?.action.kind === 'defrag' && own?.step?.id === step.id && own.step.state === 'done';
    return done && serves(member);
  }
  const trial = launchResult(member);
  if (!trial || !launch || !fallback) return false;
  if (rollout.version !== undefined && member.version !== rollout.version) return false;
  // A setting that keeps every member down can only be mended if the first need not wait for the others.
  const answers = own !== undefined && isRunningStage(own.stage);
  if (!serves(member)) return answers && trial.stable && quorumStatus(assessment).quorum === 'lost';
  return trial.stable || (rollout.kind === 'restart' && sameSettings(launch, fallback));
}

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

/** Withdraws the open step, if it is the rollout's. */
export const withdrawRolloutStep = ({ cluster: { step } }: Assessment): ClusterEvent[] =>
  step && isOfRollout(step.action) ? [withdrawal(step)] : [];

/** Ends a rollout early. A member that may already run on what is new stays on it, unless it then fails. */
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

/** Puts a member that has failed back on what it had. Whether its data still allows that is for etcd to say. */
function putBack(
  member: ObservedMember,
  cause: Reason,
  { kind, version }: RolloutState,
  { cluster }: Assessment,
  newId: NewId,
): ClusterEvent[] {
  const { host } = member;
  const what = version === undefined ? 'its new settings' : `etcd ${version}`;
  const reason = {
    code: 'rollout-failed',
    host,
    message: `the ${kind} of ${cluster.name} has stopped, since ${host} failed on ${what} and was put back to what it had: ${cause.message}`,
    hint: `No later member was touched. Mend the cause and run it again. "quorate status ${cluster.name}" shows what each member runs.`,
  };
  return revert(member, newId, reason);
}

/** Whether there is nothing more to wait for of a member that was put back. */
function isBack(member: ObservedMember | undefined, generation: number): boolean {
  if (!member || !isWanted(member) || member.drain || member.presence === 'silent') return true;
  if ((member.own?.decision.generation ?? -1) < generation) return false;
  const trial = launchResult(member);
  return serves(member) || trial?.failure !== undefined || trial?.stable === true;
}

/** A turn that was under way when its rollout was stopped still ends as a turn does. */
function finishLastMember(assessment: Assessment, newId: NewId): ClusterEvent[] {
  return assessment.members.flatMap((member): ClusterEvent[] => {
    const trial = member.fallback && launchResult(member);
    if (trial?.failure) return revert(member, newId, trial.failure);
    return trial?.stable ? [{ type: 'rollout.advanced', ...memberRef(member) }] : [];
  });
}

/** Records how each turn has gone, and ends the rollout after the last or after one that failed. */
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

  // One that was told to leave in the middle of its turn may still fail, and its removal may need its vote.
  const due = members.filter(
    (member) => (isWanted(member) || member.fallback) && !rollout.done.includes(member.incarnation),
  );
  for (const member of due) {
    const cause = member.fallback && launchResult(member)?.failure;
    if (cause && cause.code === 'member-removed' && !isWanted(member)) continue;
    if (cause)
      return [...withdrawRolloutStep(assessment), ...putBack(member, cause, rollout, assessment, newId)];
    if (!isMemberDone(member, rollout, assessment)) continue;
    const advanced: ClusterEvent = { type: 'rollout.advanced', ...memberRef(member) };
    return step?.action.member === member.incarnation && withdrawRolloutStep(assessment).length > 0
      ? [advanced, { type: 'step.closed', step: step.id, outcome: 'done' }]
      : [advanced];
  }
  if (due.length > 0 || (rollout.kind === 'defrag' && isFull(assessment))) return [];
  // A restore starts its members on the settings and version of before, so to say that this is done would be false.
  if (cluster.successor) return [];
  const ended: ClusterEvent = { type: 'rollout.ended', outcome: 'done' };
  return step?.action.kind === 'disarm' && isOfRollout(step.action)
    ? [ended, { type: 'step.closed', step: step.id, outcome: 'done' }]
    : [ended];
};
