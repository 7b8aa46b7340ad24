// Handles members that still serve, but from wrong data or from deleted files.

import type { Reason } from '../../contracts/errors.ts';
import type { Action } from '../../contracts/steps.ts';
import { blocked, completion, type Hold, type Rule, type StepRule, wait } from '../../domain/engine/rule.ts';
import type { Assessment, Membership, ObservedMember } from '../../domain/health/assessment.ts';
import { dataDiffers, dataDisputed, findMismatches, hasCorruptAlarm } from '../../domain/health/integrity.ts';
import { allOperations, isWanted, memberRef } from '../../domain/model/state.ts';
import { orderSnapshot } from '../snapshot/commands.ts';

/** The kind of the operation that saves a cluster's data while members still serve it from deleted files. */
const SAFETY_SNAPSHOT = 'safety-snapshot';

/**
 * Returns why a member is to be rebuilt now although its etcd may be serving. A member with wrong data is rebuilt at
 * once. A member with deleted files is still useful, so it waits for a snapshot and for any earlier rebuild to end.
 */
export function findDueFlaw(member: ObservedMember, assessment: Assessment): Reason | undefined {
  if (!isWanted(member) || member.drain) return undefined;
  const mismatch = findMismatches(assessment).find((it) => it.member === member);
  if (mismatch) return mismatch.majority.length > 0 ? dataDiffers(mismatch) : undefined;
  const isRepairing = assessment.cluster.open.some(({ kind }) => kind === 'repair');
  return isRepairing || awaitsSafetySnapshot(assessment) ? undefined : member.own?.deletedFiles?.reason;
}

/** Orders a snapshot as soon as a member's files are found deleted, unless one has been ordered since then. */
export const saveDeletedData: Rule = ({ cluster, members, input }, newId) => {
  const orderedAt = allOperations(cluster).findLast(({ kind }) => kind === SAFETY_SNAPSHOT)?.generation ?? -1;
  const deleted = members.flatMap(({ own }) => own?.deletedFiles ?? []);
  const cause = deleted.find(({ generation }) => generation > orderedAt)?.reason;
  if (!cause || cluster.successor || cluster.open.some(({ kind }) => kind === SAFETY_SNAPSHOT)) return [];
  const ordered = orderSnapshot('repair', { input, newId });
  const goals = [{ until: 'saved', task: ordered.order.id } as const];
  return [{ type: 'operation.opened', operation: newId(), kind: SAFETY_SNAPSHOT, goals, cause }, ordered];
};

/**
 * Whether rebuilds wait for the safety snapshot. A snapshot that cannot be stored holds up no rebuild, since each
 * rebuild also puts a copy of the data on disk. But if members on deleted files fail to send Quorate a snapshot, they
 * may fail to send a new member one too.
 */
function awaitsSafetySnapshot({ cluster, members, input }: Assessment): boolean {
  if (!cluster.orders.some(({ cause }) => cause === 'repair')) return false;
  const trouble = input.snapshotStatus(cluster.name)?.trouble;
  const hasSoundVoter = members.some(({ role, own }) => role === 'voter' && own?.quorum && !own.deletedFiles);
  return !trouble || (trouble.code === 'snapshot-failed' && !hasSoundVoter);
}

/**
 * Holds back joins: a new member copies the leader's data, right or wrong, and could give the wrong data a majority.
 */
export function holdForMismatch({ cluster, members, mismatches }: Membership): Hold | undefined {
  const isStillMember = (member: ObservedMember) =>
    members.some(({ incarnation }) => incarnation === member.incarnation);
  const standing = mismatches.filter(
    ({ member, others }) => isStillMember(member) && others.some(isStillMember),
  );
  if (standing.length === 0) return undefined;
  const disputes = dataDisputed(cluster, standing);
  return disputes.length > 0 ? blocked(...disputes) : wait(...standing.map(dataDiffers));
}

const disarmsCorrupt = (action: Action): boolean => action.kind === 'disarm' && action.alarm === 'CORRUPT';

/** Clears the CORRUPT alarm as soon as the remaining voters agree, without waiting for a rebuilt member to catch up. */
export const disarmCorrupt: StepRule = ({ members, canClearCorruptAlarm }) => {
  const member = members.find(({ role }) => role === 'voter');
  return canClearCorruptAlarm && member?.id !== undefined
    ? { kind: 'disarm', ...memberRef(member), memberId: member.id, alarm: 'CORRUPT' }
    : undefined;
};

/** Closes that step once the members that answer no longer list the alarm. */
export const confirmDisarmed: Rule = (assessment) => {
  const { step } = assessment.cluster;
  const answers = assessment.observations.some(({ observation }) => observation.status && observation.quorum);
  return step && disarmsCorrupt(step.action) && answers && !hasCorruptAlarm(assessment)
    ? [completion(step)]
    : [];
};
