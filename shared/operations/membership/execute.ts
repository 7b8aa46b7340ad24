import { TIMING } from '../../contracts/timing.ts';
import { quorumSize } from '../../domain/model/state.ts';
import { EtcdError, orError } from '../../etcd/client.ts';
import type { CallContext, Execute, OwnMember } from '../../execution/context.ts';
import { explainErrors, waitForSettling } from '../../execution/errors.ts';
import { attemptGuardedCall, makeSafeToStop } from '../../execution/guarded-call.ts';
import { sleep } from '../../runtime/clock.ts';
import type { ActionOf } from '../step-definition.ts';
import { memberAnswers } from './reasons.ts';
import { stepDownBefore } from './steps.ts';

/** How often a member's own agent tries to begin its removal before it reports an outage. */
const OWN_ATTEMPTS = 3;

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

const attemptRemoval = (action: ActionOf<'remove'>, context: CallContext, isTargetStopping = false) =>
  attemptGuardedCall(action, context, {
    isDone: (listed) => !listed.some(({ id }) => id === action.memberId),
    async findObjection(target) {
      const answer = action.ifUnreachable && (await orError(context.etcd.probePeer(target)));
      return Array.isArray(answer) ? memberAnswers(action.host) : undefined;
    },
    isTargetStopping,
    send: (through) => context.etcd.remove(through, action.memberId),
  });

/**
 * Removes a member that is stopping. If another voter has just failed, the quorum depends on this member's vote until
 * it is removed, so this goes on trying, through an election too, for as long as the member runs.
 */
const removeOnceCallsEnd: Execute<'remove'> = async (action, context) => {
  const { own, etcd, clock, notes, signal } = context;
  notes.set('stopped', clock.now());
  // etcd would skip its own check of the other voters for a member that has exited.
  const stillOpen = () => context.stillOpen() && own.process() !== undefined;
  // etcd sends its clients away as it closes its client port, which a busy host does late.
  const self = own.endpoint();
  while (self && stillOpen() && !((await orError(etcd.status(self))) instanceof EtcdError))
    await sleep(clock, TIMING.stepBackoff.firstMs, signal);
  await sleep(clock, TIMING.finishCallsMs, signal);
  for (;;) {
    // The member also exits when it has been removed, which one more attempt finds out without sending anything.
    const isLast = !stillOpen();
    const result = await explainErrors(action, attemptRemoval(action, { ...context, stillOpen }, true));
    if (isLast || result.state === 'done' || result.state === 'blocked') return result;
    if (result.state !== 'again') await sleep(clock, TIMING.stepBackoff.maxMs, signal);
  }
};

/** Whether etcd would take the removal of a running voter now. This is etcd's own rule, on the agent's evidence. */
function isSettled({ votersAnsweringMs }: OwnMember): boolean {
  const ages = votersAnsweringMs();
  return ages.filter((ms) => ms >= TIMING.etcdSettlingMs).length - 1 >= quorumSize(ages.length - 1);
}

/**
 * Removes the agent's own member without failing its clients' calls. An etcd that learns of its removal exits at once,
 * whereas one that is told to stop sends its clients away and finishes their calls. So this tells it to stop first, and
 * removes it while a watch keeps it voting. If the removal fails the member restarts, so the others must be able to
 * spare it.
 */
const removeOwnMember: Execute<'remove'> = async (action, context) => {
  const { own, etcd, clock, notes, stillOpen } = context;
  const [process, self] = [own.process(), own.endpoint()];
  // No member is stopped twice, nor one that could not start again, or whose agent etcd's auth would not let remove it.
  if (!process || !self || notes.has('stopped') || (await own.checkRestart()) || (await etcd.read(self)))
    return attemptRemoval(action, context);
  if (!isSettled(own)) {
    // A stop before etcd takes the removal would leave the cluster short of a voter for seconds.
    const since = notes.get('unsettled-since') ?? clock.now();
    notes.set('unsettled-since', since);
    const isDue = clock.now() - since < TIMING.etcdSettlingMs + TIMING.probeTimeoutMs;
    return isDue ? waitForSettling(action) : attemptRemoval(action, context);
  }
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

export const executeRemove: Execute<'remove'> = async (action, context) => {
  const { assignment, notes } = context;
  if (action.member !== assignment.member) return attemptRemoval(action, context);
  const result = await explainErrors(action, removeOwnMember(action, context));
  if (result.state !== 'outage' || notes.has('stopped')) return result;
  // A reported outage passes the step to another agent, which one slow answer is no reason for.
  const outages = (notes.get('outages') ?? 0) + 1;
  notes.set('outages', outages);
  return outages < OWN_ATTEMPTS ? { state: 'again' } : result;
};
