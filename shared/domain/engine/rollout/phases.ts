import type { Rollout } from '../../../contracts/rollout.ts';
import type { Action } from '../../../contracts/steps.ts';
import { inProgress } from '../../../reasons/members.ts';
import { membershipFirst } from '../../../reasons/rollouts.ts';
import type { Assessment, Membership, ObservedMember } from '../../health/assessment.ts';
import { isWanted, type Member, memberRef, type RolloutState } from '../../model/state.ts';
import { type Hold, wait } from '../rule.ts';

/**
 * One part of a rollout. It returns its next step, or why that has to wait, or undefined when it has nothing left to
 * do.
 */
export type Phase = (membership: Membership, rollout: RolloutState) => Action | Hold | undefined;

/** Defines one kind of rollout. The engine orders the members, applies the guard, and reverts a member that fails. */
export interface RolloutDefinition {
  /** Describes the rollout and its options, for the list of events. */
  describe(rollout: Rollout): string;
  /** A phase begins only when all those before it have nothing left to do. */
  phases: Phase[];
  /** Returns the step that interrupts one member. */
  memberStep(member: ObservedMember, rollout: RolloutState): Action;
  /** Whether that step has worked, so that the next member may be interrupted. */
  isMemberDone(member: ObservedMember, rollout: RolloutState, assessment: Assessment): boolean;
  /** Whether the phases after the members' steps are over, if there are any. */
  isComplete?(assessment: Assessment): boolean;
}

/** Whether a member is joining or leaving. */
export const isChanging = (member: Member): boolean => !isWanted(member) || member.role !== 'voter';

export const isServing = ({ own, stage }: ObservedMember): boolean =>
  stage === 'voter' && own?.stage === 'voter' && own.quorum;

/** What a member's agent reports of the launch that the log has given the member. */
export const launchResult = ({ own, launch }: ObservedMember) =>
  launch && own?.launch?.id === launch.id ? own.launch : undefined;

/** The fields that all steps that interrupt a member have in common. */
export const interruptionFields = (member: ObservedMember, { allowDowntime }: RolloutState) => ({
  ...memberRef(member),
  memberId: member.id ?? '0',
  allowDowntime,
});

/** A member whose step has begun is first. Members that are down cost nothing and come next. The leader is last. */
function rank(member: ObservedMember, { leader, rollout }: Membership): number {
  if (member.incarnation === rollout?.begun) return 0;
  if (member.id === leader) return 4;
  if (member.drain || member.presence !== 'online') return 3;
  return member.health === 'down' ? 1 : 2;
}

/**
 * Returns the phase that takes the members through a step one at a time. It waits for any that are joining or leaving.
 */
export const eachMember =
  (memberStep: RolloutDefinition['memberStep']): Phase =>
  (membership, rollout) => {
    const { cluster, members } = membership;
    const changing = [...new Set(members.filter(isChanging).map(({ host }) => host))];
    if (changing.length > 0) return wait(membershipFirst(cluster, rollout.kind, changing));
    const [member] = members
      .filter(({ incarnation }) => !rollout.done.includes(incarnation))
      .sort((a, b) => rank(a, membership) - rank(b, membership));
    if (!member) return undefined;
    const lingering = members.find((other) => other !== member && other.interrupted && other.own);
    if (lingering) {
      return wait(
        inProgress(
          'step-running',
          lingering.host,
          `${lingering.host} may still be in a turn that was called off, and ${member.host} waits for it`,
        ),
      );
    }
    return member.drain || member.presence !== 'online' ? wait() : memberStep(member, rollout);
  };
