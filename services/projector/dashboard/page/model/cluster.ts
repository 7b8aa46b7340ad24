import type { Reason } from '../../../../../shared/contracts/errors.ts';
import type { ClusterView, MemberView } from '../../../../../shared/contracts/views.ts';

interface Seats {
  /** Those that are up come first, so the quorum holds if they reach the line. */
  voters: MemberView[];
  others: MemberView[];
  /** Absent if etcd's list is not the one that Quorate knows, since the count would be wrong. */
  needed?: number;
}

const MISCOUNTS = ['drift-foreign-member', 'drift-missing-member', 'log-behind', 'log-newer'];

export function seatsOf({ members, warnings }: ClusterView): Seats {
  const rank = ({ health, leaving, drained }: MemberView) =>
    ({ up: leaving || drained ? 1 : 0, unknown: 2, down: 3 })[health];
  const voters = members.filter(({ role }) => role === 'voter').sort((a, b) => rank(a) - rank(b));
  const countable = voters.length > 0 && !warnings.some(({ code }) => MISCOUNTS.includes(code));
  return {
    voters,
    others: members.filter(({ role }) => role !== 'voter'),
    needed: countable ? Math.floor(voters.length / 2) + 1 : undefined,
  };
}

/** A member that has yet to start for the first time is not shown as one that has failed. */
export function seatOf({ role, health, stage }: MemberView): MemberView['health'] | 'starting' | 'joining' {
  if (role !== 'voter') return 'joining';
  return health === 'down' && (stage === 'pending' || stage === 'accepted') ? 'starting' : health;
}

/** The members' troubles and the warnings, less what the open operations already say. A drain was asked for, so it is no fault. */
export function troublesOf({
  operations,
  members,
  warnings,
}: ClusterView): Record<'faults' | 'drains' | 'warnings', Reason[]> {
  const said = new Set(operations.flatMap(({ waitingFor }) => waitingFor.map(({ message }) => message)));
  const unsaid = (reasons: Reason[]) =>
    reasons.filter(({ message }) => !said.has(message) && said.add(message));
  const reasons = unsaid(members.flatMap(({ reason }) => reason ?? []));
  return {
    faults: reasons.filter(({ code }) => code !== 'host-drained'),
    drains: reasons.filter(({ code }) => code === 'host-drained'),
    warnings: unsaid(warnings),
  };
}

/** These follow from some other member's trouble, so they are never the root cause. */
const CONSEQUENCES = ['quorum-awaited', 'majority-awaited', 'join-queued', 'member-cut-off'];

export const causesFirst = (reasons: Reason[]): Reason[] =>
  reasons.toSorted((a, b) => Number(CONSEQUENCES.includes(a.code)) - Number(CONSEQUENCES.includes(b.code)));

/** The one reason to show where there is room for no more. */
export function mainReasonOf({ members, operations, warnings }: ClusterView): Reason | undefined {
  const faulty = members.filter(({ stage }) => stage === 'blocked' || stage === 'failed');
  return causesFirst([
    ...warnings.filter(({ code }) => code === 'alarm'),
    ...[...faulty, ...members].flatMap(({ reason }) => reason ?? []),
    ...operations.flatMap(({ waitingFor }) => waitingFor),
    ...warnings,
  ])[0];
}
