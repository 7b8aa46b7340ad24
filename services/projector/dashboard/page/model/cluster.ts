import type { Reason } from '../../../../../shared/contracts/errors.ts';
import type { ClusterView, MemberView } from '../../../../../shared/contracts/views.ts';

interface Seats {
  /** Voters that are up come first, so the cluster has a quorum if they reach the line after the majority. */
  voters: MemberView[];
  others: MemberView[];
  /** The size of a majority. It is absent if etcd's member list differs from Quorate's, because it would be wrong. */
  needed?: number;
}

const MISCOUNT_CODES = ['drift-foreign-member', 'drift-missing-member', 'log-behind', 'log-newer'];

export function arrangeSeats({ members, warnings }: ClusterView): Seats {
  const rank = ({ health, leaving, drained }: MemberView) =>
    ({ up: leaving || drained ? 1 : 0, unknown: 2, down: 3 })[health];
  const voters = members.filter(({ role }) => role === 'voter').sort((a, b) => rank(a) - rank(b));
  const countable = voters.length > 0 && !warnings.some(({ code }) => MISCOUNT_CODES.includes(code));
  return {
    voters,
    others: members.filter(({ role }) => role !== 'voter'),
    needed: countable ? Math.floor(voters.length / 2) + 1 : undefined,
  };
}

/** Returns how to draw a member. One that has yet to start for the first time is not drawn as failed. */
export function seatState({
  role,
  health,
  stage,
}: MemberView): MemberView['health'] | 'starting' | 'joining' {
  if (role !== 'voter') return 'joining';
  return health === 'down' && (stage === 'pending' || stage === 'accepted') ? 'starting' : health;
}

/**
 * Returns the members' reasons and the warnings, except those that an open operation or the autopilot already shows.
 * Drains are listed apart, because they were requested and are not faults.
 */
export function listProblems({
  operations,
  members,
  warnings,
  autopilot,
}: ClusterView): Record<'faults' | 'drains' | 'warnings', Reason[]> {
  const shown = new Set(operations.flatMap(({ waitingFor }) => waitingFor.map(({ message }) => message)));
  const notYetShown = (reasons: Reason[]) =>
    reasons.filter(({ message }) => !shown.has(message) && shown.add(message));
  const reasons = notYetShown(members.flatMap(({ reason }) => reason ?? []));
  const holds = autopilot?.next.map(({ heldBy }) => heldBy?.message) ?? [];
  return {
    faults: reasons.filter(({ code }) => code !== 'host-drained'),
    drains: reasons.filter(({ code }) => code === 'host-drained'),
    warnings: notYetShown(warnings).filter(({ message }) => !holds.includes(message)),
  };
}

/** These reasons result from another member's problem, so they are never the root cause. */
const CONSEQUENCES = ['quorum-awaited', 'majority-awaited', 'join-queued', 'member-cut-off'];

export const causesFirst = (reasons: Reason[]): Reason[] =>
  reasons.toSorted((a, b) => Number(CONSEQUENCES.includes(a.code)) - Number(CONSEQUENCES.includes(b.code)));

/** Picks the most important reason, for places that have room for only one. */
export function pickMainReason({ members, operations, warnings }: ClusterView): Reason | undefined {
  const faulty = members.filter(({ stage }) => stage === 'blocked' || stage === 'failed');
  return causesFirst([
    ...warnings.filter(({ code }) => code === 'alarm'),
    ...[...faulty, ...members].flatMap(({ reason }) => reason ?? []),
    ...operations.flatMap(({ waitingFor }) => waitingFor),
    ...warnings,
  ])[0];
}
