import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { Rule } from '../../domain/engine/rule.ts';

/** Records again a release that the log has lost, once no agent manages any of the voters. */
export const recordLostRelease: Rule = ({ cluster: { name, members, open, successor } }) => {
  const voters = members.filter(({ role }) => role === 'voter');
  const isOver = voters.every(
    ({ stage, reason }) => stage === 'released' || reason?.code === 'member-retired',
  );
  if (!isOver || !voters.some(({ stage }) => stage === 'released')) return [];
  const reason: Reason = {
    code: 'superseded',
    message: `the hosts of ${name} have released it, on a decision that the event log had lost`,
    hint: 'etcd goes on serving, and Quorate no longer looks after it.',
  };
  return [
    ...(successor ? [{ type: 'restore.called-off' as const }] : []),
    { type: 'cluster.released' },
    ...open.map(({ id }): ClusterEvent => ({ type: 'operation.superseded', operation: id, reason })),
  ];
};
