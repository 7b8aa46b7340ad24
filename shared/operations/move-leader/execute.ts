import type { Execute } from '../../execution/context.ts';
import { peerEndpoints } from '../../execution/endpoints.ts';
import { agentAtWork } from '../../execution/errors.ts';
import { withLeaderNotice } from '../../execution/guarded-call.ts';
import { witnessCannotLead } from './reasons.ts';

export const executeMoveLeader: Execute<'move-leader'> = async (action, context) => {
  const { assignment, etcd, own, stillOpen } = context;
  const peers = peerEndpoints(assignment);
  const target = peers.find(({ id }) => id === action.memberId);
  if (!target) throw new Error(`its assignment does not list ${action.host}`);
  // It may have been made a witness while the step waited.
  if (target.witness) return { state: 'blocked', reason: witnessCannotLead(assignment.cluster, target.host) };
  // A move to a member that is frozen or far behind would stall writes. A linearizable read rules out both.
  await etcd.read(target);
  const { leader: leaderId } = await etcd.status(target);
  if (leaderId === target.id) {
    // The report that says that the step is done should name the new leader.
    await own.probeStatus();
    return { state: 'done' };
  }
  const leader = peers.find(({ id }) => id === leaderId);
  if (!leader)
    return {
      state: 'outage',
      reason: agentAtWork(assignment.host, 'waits for a leader that Quorate manages'),
    };
  await withLeaderNotice(context, target, async () => {
    // The notice has taken time, in which the target may have frozen.
    await etcd.read(target);
    if (stillOpen()) await etcd.moveLeader(leader, target.id);
    return true;
  });
  return { state: 'again' };
};
