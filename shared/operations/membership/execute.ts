import type { Execute } from '../../execution/context.ts';
import { attemptGuardedCall } from '../../execution/guarded-call.ts';

export const executeAddLearner: Execute<'add-learner'> = (action, context) =>
  attemptGuardedCall(action, context, {
    isDone: (listed) => listed.some(({ peerUrl }) => peerUrl === action.peerUrl),
    send: (through) => context.etcd.addLearner(through, action.peerUrl),
  });

export const executePromote: Execute<'promote'> = (action, context) =>
  attemptGuardedCall(action, context, {
    isDone: (listed) => !listed.some(({ id, learner }) => id === action.memberId && learner),
    // A follower forwards a promotion without the certificate's user, so with etcd's auth on it would time out.
    prefersLeader: true,
    // A learner serves no reads, so its status has to show that it is alive.
    checkTarget: (learner) => context.etcd.status(learner),
    send: (through) => context.etcd.promote(through, action.memberId),
  });

export const executeRemove: Execute<'remove'> = (action, context) =>
  attemptGuardedCall(action, context, {
    isDone: (listed) => !listed.some(({ id }) => id === action.memberId),
    send: (through) => context.etcd.remove(through, action.memberId),
  });
