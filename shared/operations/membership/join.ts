import { memberPeerUrl } from '../../contracts/address.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { TIMING } from '../../contracts/timing.ts';
import { describeAbsent } from '../../domain/engine/guard.ts';
import { blocked, type Hold, type NewId, type Rule, type StepRule, wait } from '../../domain/engine/rule.ts';
import { matchesSentAdd } from '../../domain/health/assess.ts';
import type { Membership, ObservedMember } from '../../domain/health/assessment.ts';
import { allVoters, currentMembership } from '../../domain/health/membership.ts';
import { findPredecessor, isWanted, type Member, memberRef } from '../../domain/model/state.ts';
import { unmanagedBlocksJoin } from '../../reasons/drift.ts';
import { holdForMismatch } from '../repair/integrity.ts';
import { unwant } from './changes.ts';
import { deadVotersHint, voterInTheWay } from './reasons.ts';

/** The members that are joining, except those that wait for their host's old member to leave. */
export const joiningMembers = ({ members }: Membership): ObservedMember[] =>
  members.filter(
    (member) => isWanted(member) && member.role !== 'voter' && !findPredecessor(member, members),
  );

/** Returns the events that replace a member with a new one on the same host. */
export const recreateMember = (
  member: Member,
  newId: NewId,
  evictions = member.evictions,
): ClusterEvent[] => [
  unwant(member),
  { type: 'membership.wanted', member: newId(), host: member.host, witness: member.witness, evictions },
];

/** etcd refuses to add even a learner while it has lost touch with a voter. */
function checkJoin(joiner: ObservedMember, membership: Membership): Hold | undefined {
  const { cluster, members, unmanaged } = membership;
  const [unmanagedEntry] = unmanaged;
  if (unmanagedEntry) return blocked(unmanagedBlocksJoin(cluster, joiner.host, unmanagedEntry));
  const absent = allVoters(membership).filter(({ state }) => state !== 'up');
  if (absent.length === 0) return undefined;

  const dead = absent.filter(({ state }) => state === 'down').map(({ name }) => name);
  const leaving = members
    .filter((member) => !isWanted(member) && member.health === 'down')
    .map(({ host }) => host);
  const reason = voterInTheWay(joiner.host, absent[0]?.name, describeAbsent(absent));
  if (dead.length === 0 || absent.length * 2 >= allVoters(membership).length) return wait(reason);
  return blocked({
    ...reason,
    hint: `${reason.hint} ${deadVotersHint(cluster, joiner.host, dead, leaving)}`,
  });
}

/** Adds one learner, and promotes it before the next is added: etcd allows only one at a time. */
export const join: StepRule = (membership) => {
  const joiners = joiningMembers(membership);
  const mismatch = joiners.length > 0 ? holdForMismatch(membership) : undefined;
  if (mismatch) return mismatch;
  const learner = joiners.find(({ role }) => role === 'learner');
  if (learner?.id !== undefined)
    return learner.ready ? { kind: 'promote', ...memberRef(learner), memberId: learner.id } : wait();
  const next = joiners.find(({ ready }) => ready);
  if (!next?.placement) return joiners[0] && (checkJoin(joiners[0], membership) ?? wait());
  return (
    checkJoin(next, membership) ?? {
      kind: 'add-learner',
      ...memberRef(next),
      peerUrl: memberPeerUrl(next.placement),
    }
  );
};

/**
 * Evicts a dead or frozen learner so that a ready member can join, and queues it again. A slow learner is left alone.
 */
export const evictLearner: Rule = (assessment, newId) => {
  const joiners = joiningMembers(currentMembership(assessment));
  const learner = joiners.find(({ role }) => role === 'learner');
  const next = joiners.find(({ role, ready }) => role === 'none' && ready);
  if (!learner || !next || learner.health !== 'down') return [];
  // A learner that has never answered may just be slow to start, and a frozen one gets longer than a dead one.
  const dead = learner.own
    ? !learner.own.process && learner.own.stage !== 'accepted'
    : learner.presence === 'silent';
  const frozen = learner.hasStarted && learner.because === 'not-answering';
  // The wait doubles with each eviction, or two broken hosts would evict each other, and fill the log, for ever.
  const patienceMs = TIMING.learnerGoneMs * 2 ** next.evictions * (dead ? 1 : TIMING.frozenLearnerPatience);
  return (dead || frozen) && learner.downForMs >= patienceMs
    ? recreateMember(learner, newId, learner.evictions + 1)
    : [];
};

/**
 * Records an unmanaged learner as an unwanted member, to be removed, if it comes from an add that took effect after it
 * was cancelled.
 */
export const removeLateLearner: Rule = ({ cluster, unmanaged }, newId) => {
  for (const unmanagedEntry of unmanaged) {
    const origin = cluster.departed.find(
      (departed) => departed.id === undefined && matchesSentAdd(departed, unmanagedEntry),
    );
    if (!origin) continue;
    // It gets no placement, and so no assignment: there is nothing on the host to stop.
    const ref = { member: newId(), host: origin.host };
    return [
      { type: 'membership.wanted', ...ref, witness: false },
      { type: 'membership.admitted', ...ref, memberId: unmanagedEntry.id },
      { type: 'membership.unwanted', ...ref },
    ];
  }
  return [];
};
