import type { Execute } from '../../execution/context.ts';
import { attemptGuardedCall } from '../../execution/guarded-call.ts';

export const executeUpdatePeer: Execute<'update-peer'> = (action, context) =>
  attemptGuardedCall(action, context, {
    isDone: (listed) =>
      !listed.some(({ id, peerUrl }) => id === action.memberId && peerUrl !== action.peerUrl),
    // The host may have moved again since, and an address where nobody answers can cost the quorum.
    checkTarget: (member) => context.etcd.probePeer({ ...member, peerUrl: action.peerUrl }),
    send: (through) => context.etcd.updatePeer(through, action.memberId, action.peerUrl),
  });
