import type { ClusterView } from '../../shared/contracts/views.ts';

/** These reasons are normal in a healthy operation, although their hints do not begin with "Nothing to do". */
const ROUTINE =
  /^(assignment-pending|controller-due|etcd-settling|catching-up|join-first|host-drained|even-)/;

/** Returns the parts of a view that would make an operator think that something is wrong. */
export function findAlarms({ health, summary, members, operations, warnings }: ClusterView): string[] {
  const reasons = [
    ...members.flatMap(({ reason }) => reason ?? []),
    ...operations.flatMap(({ waitingFor }) => waitingFor),
    ...warnings,
  ];
  const isCalm = ({ code, hint }) => ROUTINE.test(code) || /^Nothing to do[.:]/.test(hint);
  const alarming =
    health === 'unavailable' || /\b(down|blocked|unknown|not heard of|outside)\b/.test(summary);
  return [
    ...(alarming ? [summary] : []),
    ...operations.flatMap(({ kind, state }) => (state === 'blocked' ? `${kind} is blocked` : [])),
    ...reasons.filter((it) => !isCalm(it)).map(({ code, message, hint }) => `${code}: ${message}. ${hint}`),
  ];
}
