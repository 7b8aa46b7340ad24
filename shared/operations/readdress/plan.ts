import { memberPeerUrl } from '../../contracts/address.ts';
import { guard } from '../../domain/engine/guard.ts';
import type { Rule, StepRule } from '../../domain/engine/rule.ts';
import type { Assessment, ObservedMember } from '../../domain/health/assessment.ts';
import { currentMembership } from '../../domain/health/membership.ts';
import type { PlannerInput } from '../../domain/model/planner-input.ts';
import { type Member, memberRef } from '../../domain/model/state.ts';
import { stepDownAction } from '../drain/plan.ts';

/** Returns the address of a member's host, if it differs from the address that the member was given. */
export function changedAddress({ host, placement }: Member, { fleet }: PlannerInput): string | undefined {
  const address = fleet.hosts.get(host)?.address;
  return placement && address !== placement.address ? address : undefined;
}

/**
 * Whether a member can keep its id on a new address. A founder that has never run derives its id from its first
 * address.
 */
export const canFollowHost = ({ role, hasStarted, own }: ObservedMember): boolean =>
  role === 'voter' && (hasStarted || own?.hasStarted === true);

export const isMidMove = ({ role, placement, registeredUrl }: Member): boolean =>
  role === 'voter' && placement !== undefined && registeredUrl !== memberPeerUrl(placement);

/** A member that still serves on its old address has to be restarted, which needs the same care as a drain. */
function canMove(member: ObservedMember, address: string, assessment: Assessment): boolean {
  if (member.health === 'down' || member.own?.process?.address === address) return true;
  const restart = stepDownAction(member);
  if (!member.own || !restart || assessment.cluster.step || assessment.members.some(isMidMove)) return false;
  return guard(restart, currentMembership(assessment)) === undefined;
}

/**
 * Moves a voter to its host's new address, even if it is leaving: until it has left, the quorum may need it. A member
 * that has yet to vote is rebuilt there instead.
 */
export const followAddress: Rule = (assessment) => {
  for (const member of assessment.members) {
    const address = changedAddress(member, assessment.input);
    if (address !== undefined && canFollowHost(member) && canMove(member, address, assessment)) {
      return [{ type: 'membership.moved', ...memberRef(member), address }];
    }
  }
  return [];
};

export const updatePeer: StepRule = ({ members }) => {
  const member = members.find(isMidMove);
  if (member?.id === undefined || !member.placement) return undefined;
  return {
    kind: 'update-peer',
    ...memberRef(member),
    memberId: member.id,
    peerUrl: memberPeerUrl(member.placement),
  };
};
