import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { isImporting } from '../../contracts/import.ts';
import type { Rule } from '../../domain/engine/rule.ts';
import { takenHosts } from '../../domain/model/state.ts';

/** Records again a release that the log has lost, once no agent manages any of the voters. */
export const recordLostRelease: Rule = ({ cluster, memberList }) => {
  const { name, members, open, successor } = cluster;
  const voters = members.filter(({ role }) => role === 'voter');
  const isOver = voters.every(
    ({ stage, reason }) => stage === 'released' || reason?.code === 'member-retired',
  );
  // An agent lets go of an observed member that etcd still lists only if the whole cluster is released.
  const isObservationOver =
    isImporting(cluster.spec) &&
    takenHosts(cluster).length === 0 &&
    members.some(({ stage, id }) => stage === 'released' && memberList?.members.some((it) => it.id === id));
  if (!isObservationOver && !(isOver && voters.some(({ stage }) => stage === 'released'))) return [];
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
