import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { TIMING } from '../../contracts/timing.ts';
import { untilGone, untilVoter } from '../../domain/engine/goals.ts';
import { guard } from '../../domain/engine/guard.ts';
import type { NewId, Rule } from '../../domain/engine/rule.ts';
import type { Assessment, Membership, ObservedMember } from '../../domain/health/assessment.ts';
import { currentMembership } from '../../domain/health/membership.ts';
import { quorumStatus } from '../../domain/health/verdict.ts';
import { allOperations, isWanted } from '../../domain/model/state.ts';
import { recreateMember } from '../membership/join.ts';
import { removeAction } from '../membership/leave.ts';
import { canFollowHost, changedAddress, isMidMove } from '../readdress/plan.ts';
import { findDueFlaw } from './integrity.ts';
import { needsRecovery, onlyVoterFlawed, quorumUnknown, repairsLimited } from './reasons.ts';

/** Returns why a member can never run again under its id. Only its own agent can know, so silence starts no repair. */
function findDamage(member: ObservedMember, { input }: Assessment): Reason | undefined {
  const { own, host } = member;
  if (!own || member.drain || (member.role === 'none' && !member.addSent)) return undefined;
  if (own.reason?.code === 'data-lost' || own.reason?.code === 'data-damaged') return own.reason;
  // Updating a learner's peer URL would make it a voter, and a founder's id is derived from its first URL.
  const address = changedAddress(member, input);
  if (address === undefined || canFollowHost(member) || (member.role === 'voter' && own.process))
    return undefined;
  return {
    code: 'address-changed',
    host,
    message: `${host} moved to ${address} before its member had become a working voter`,
    hint: 'Quorate adds it afresh at the new address.',
  };
}

/** A rebuild withdraws an open rollout step, so a member that still serves in its step keeps its vote. */
function membershipWithoutStep(assessment: Assessment): Membership {
  const membership = currentMembership(assessment);
  return { ...membership, members: membership.members.map((it) => ({ ...it, interrupted: false })) };
}

function checkRebuildOfStopped(member: ObservedMember, assessment: Assessment): Reason | undefined {
  const { cluster } = assessment;
  const { host } = member;
  const removal = removeAction(member);
  const { quorum, ours } = quorumStatus(assessment);
  if (quorum === 'unknown') return quorumUnknown(cluster.name, host);
  if (quorum === 'lost' || (removal && guard(removal, membershipWithoutStep(assessment))))
    return needsRecovery(cluster.name, host, isWanted(member), ours.length);
  return checkRepairLimit(member, assessment, TIMING.repairs.most);
}

/** Returns why a member whose etcd may still be serving cannot be spared for a rebuild. */
function checkRebuildOfRunning(member: ObservedMember, assessment: Assessment): Reason | undefined {
  const { name } = assessment.cluster;
  const { host } = member;
  const voters = quorumStatus(assessment).ours.length;
  if (member.role === 'voter' && voters === 1) return onlyVoterFlawed(name, host);
  const removal = removeAction(member);
  // One mistake can delete the files of every member, and the limit must allow each of them to be rebuilt.
  const most = Math.max(TIMING.repairs.most, voters);
  return (
    (removal && guard(removal, currentMembership(assessment))) ?? checkRepairLimit(member, assessment, most)
  );
}

function checkRepairLimit(
  member: ObservedMember,
  { cluster, input }: Assessment,
  most: number,
): Reason | undefined {
  const { host } = member;
  const { withinMs } = TIMING.repairs;
  const recent = allOperations(cluster).filter(
    ({ kind, startedAt }) =>
      kind === 'repair' && Math.abs(input.wall.getTime() - Date.parse(startedAt)) < withinMs,
  );
  if (recent.length < most || !isWanted(member)) return undefined;
  return repairsLimited(cluster.name, host, recent.length, withinMs);
}

/** Returns what keeps the cluster from repairing itself. */
export function repairObstacles(assessment: Assessment): Reason[] {
  const reasons = assessment.members.flatMap((member) => {
    if (findDamage(member, assessment)) return checkRebuildOfStopped(member, assessment) ?? [];
    return (findDueFlaw(member, assessment) && checkRebuildOfRunning(member, assessment)) ?? [];
  });
  // With no quorum there is no member list, so a removal that took effect is known only to the member itself.
  const voters = assessment.members.filter(
    ({ role, own }) => role === 'voter' && own?.reason?.code !== 'member-removed',
  );
  if (voters.length > 1 && voters.every(isMidMove) && quorumStatus(assessment).quorum === 'lost') {
    reasons.push({
      code: 'all-moved',
      message: `every voter of ${assessment.cluster.name} has a new address, so none can reach another and no quorum can form`,
      hint: 'Give one of the hosts its old address back, and the rest follows by itself. Otherwise the cluster has to be recovered: see "Lost quorum" in docs/recovery.md.',
    });
  }
  return reasons;
}

function rebuild(member: ObservedMember, cause: Reason, newId: NewId): ClusterEvent[] {
  const goals = [untilGone(member), untilVoter(member.host)];
  return [
    { type: 'operation.opened', operation: newId(), kind: 'repair', goals, cause },
    ...recreateMember(member, newId),
  ];
}

/** Rebuilds one damaged member under a new id. It waits while another member is being removed or is catching up. */
export const repair: Rule = (assessment, newId) => {
  for (const member of assessment.members) {
    const cause = findDamage(member, assessment);
    if (!cause || !isWanted(member) || checkRebuildOfStopped(member, assessment)) continue;
    const busy = assessment.members.some(
      (other) =>
        other !== member &&
        (isWanted(other) ? other.role === 'learner' && other.health === 'up' : other.health === 'down'),
    );
    if (busy) return [];
    return rebuild(member, cause, newId);
  }
  return [];
};

/** Rebuilds a member that serves, but from wrong data or from deleted files. */
export const repairFlawed: Rule = (assessment, newId) => {
  for (const member of assessment.members) {
    const cause = findDueFlaw(member, assessment);
    if (cause && !checkRebuildOfRunning(member, assessment)) return rebuild(member, cause, newId);
  }
  return [];
};
