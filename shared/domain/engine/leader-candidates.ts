import type { Cluster, Member } from '../model/state.ts';

const startOf = ({ history }: Member): number =>
  history.findLast(({ stage }) => stage === 'started')?.seq ?? 0;

/** Whether a member has joined, or was stopped on purpose, after an entry of the log. One that has failed since is no safe choice. */
function isRenewed({ history }: Member, sinceSeq: number): boolean {
  const stages = history.filter(({ seq }) => seq > sinceSeq).map(({ stage }) => stage);
  return (stages.includes('stopped') || stages.includes('learner')) && !stages.includes('failed');
}

/**
 * The ids of the members that have had their turn, for the agent of `member` to hand leadership to. A rollout says
 * which those are. People also drain, reboot or replace hosts one after another, so outside a rollout they are the
 * members that were renewed since the one that hands over last started.
 */
export function preferredLeaders(member: Member, { members, rollout, step }: Cluster): string[] {
  // The executor of a removal moves leadership off the member that leaves.
  const leaving = step?.executor === member.incarnation ? step.action.member : member.incarnation;
  const sinceSeq = startOf(members.find(({ incarnation }) => incarnation === leaving) ?? member);
  return members
    .filter((it) => (rollout ? rollout.done.includes(it.incarnation) : isRenewed(it, sinceSeq)))
    .flatMap(({ id }) => id ?? []);
}
