import type { Cluster, Member } from '../model/state.ts';

const lastStartSeq = ({ history }: Member): number =>
  history.findLast(({ stage }) => stage === 'started')?.seq ?? 0;

/**
 * Whether a member has joined, or was stopped on purpose, after `sinceSeq`. A member that has failed since is no safe
 * choice.
 */
function isRenewed({ history }: Member, sinceSeq: number): boolean {
  const stages = history.filter(({ seq }) => seq > sinceSeq).map(({ stage }) => stage);
  return (stages.includes('stopped') || stages.includes('learner')) && !stages.includes('failed');
}

/**
 * Returns the ids of the members to which the agent of `member` should prefer to move leadership, because they are
 * unlikely to be stopped soon. In a rollout, those are the members whose step is done. People also drain, reboot or
 * replace hosts one after another, so otherwise they are the members that joined or were stopped since the outgoing one
 * last started.
 */
export function preferredLeaders(member: Member, { members, rollout, step }: Cluster): string[] {
  // The executor of a removal moves leadership off the member that leaves.
  const leaving = step?.executor === member.incarnation ? step.action.member : member.incarnation;
  const sinceSeq = lastStartSeq(members.find(({ incarnation }) => incarnation === leaving) ?? member);
  return members
    .filter((it) => (rollout ? rollout.done.includes(it.incarnation) : isRenewed(it, sinceSeq)))
    .flatMap(({ id }) => id ?? []);
}
