import { TIMING } from '../../contracts/timing.ts';
import { orError } from '../../etcd/client.ts';
import type { Execute } from '../../execution/context.ts';
import { explainErrors } from '../../execution/errors.ts';
import { attemptGuardedCall, makeSafeToStop } from '../../execution/guarded-call.ts';
import { sleep } from '../../runtime/clock.ts';
import { memberAnswers } from './reasons.ts';
import { stepDownBefore } from './steps.ts';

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

const attemptRemoval: Execute<'remove'> = (action, context) =>
  attemptGuardedCall(action, context, {
    isDone: (listed) => !listed.some(({ id }) => id === action.memberId),
    async findObjection(target) {
      const answer = action.ifUnreachable && (await orError(context.etcd.probePeer(target)));
      return Array.isArray(answer) ? memberAnswers(action.host) : undefined;
    },
    send: (through) => context.etcd.remove(through, action.memberId),
  });

/** Removes a member that is stopping. etcd refuses that until the other voters have been connected for 5 s. */
const removeOnceCallsEnd: Execute<'remove'> = async (action, context) => {
  const { clock, signal, stillOpen } = context;
  const deadline = clock.now() + TIMING.stopGraceMs;
  await sleep(clock, TIMING.finishCallsMs, signal);
  for (;;) {
    // The step also closes when it is done, which one more attempt finds out without sending anything.
    const isLast = !stillOpen() || clock.now() > deadline;
    const result = await explainErrors(action, attemptRemoval(action, context));
    if (isLast || (result.state !== 'again' && result.state !== 'waiting')) return result;
    if (result.state === 'waiting') await sleep(clock, TIMING.stepBackoff.maxMs, signal);
  }
};

/**
 * Removes the agent's own member without failing its clients' calls. An etcd that learns of its removal exits at once,
 * whereas one that is told to stop sends its clients away and finishes their calls. So this tells it to stop first, and
 * removes it while a watch keeps it voting. If the removal fails the member restarts, so the others must be able to
 * spare it.
 */
const removeOwnMember: Execute<'remove'> = async (action, context) => {
  const { own, etcd, clock, stillOpen } = context;
  const [process, self] = [own.process(), own.endpoint()];
  // No member is stopped that could not start again, or whose agent etcd's auth would not let remove it.
  if (!process || !self || (await own.checkRestart()) || (await etcd.read(self)))
    return attemptRemoval(action, context);
  const endWatch = await etcd.openWatch(self);
  try {
    const safety = await makeSafeToStop(stepDownBefore(action), context);
    if (safety.state !== 'done') return safety;
    const checkedAt = clock.now();
    return await process.stopDuring(
      () => removeOnceCallsEnd(action, context),
      () => stillOpen() && clock.now() - checkedAt < TIMING.probeTimeoutMs,
    );
  } finally {
    endWatch();
  }
};

export const executeRemove: Execute<'remove'> = (action, context) =>
  (action.member === context.assignment.member ? removeOwnMember : attemptRemoval)(action, context);
