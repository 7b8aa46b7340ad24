import type { Assignment } from '../contracts/assignment.ts';
import type { Reason } from '../contracts/errors.ts';
import type { MemberListEntry } from '../contracts/report.ts';
import type { Action } from '../contracts/steps.ts';
import { TIMING } from '../contracts/timing.ts';
import { quorumSize } from '../domain/model/state.ts';
import { type Endpoint, type Etcd, EtcdError, firstToAnswer, isDenied, orError } from '../etcd/client.ts';
import { allowsDowntime, describeStep, hasEffect, stepDefinition } from '../operations/steps.ts';
import { list } from '../runtime/words.ts';
import type { Attempt, CallContext } from './context.ts';
import { listedEndpoint, type PeerEndpoint, peerEndpoints } from './endpoints.ts';
import { RETRIED } from './errors.ts';
import { transferLeadership } from './leader-transfer.ts';

/** A call to etcd that may be sent only right after a check has shown that the cluster can take it. */
interface GuardedCall {
  /** Whether etcd's member list shows that there is nothing left to do. */
  isDone(listed: MemberListEntry[]): boolean;
  /** Sends the call to the leader, if the leader answers this agent. */
  prefersLeader?: boolean;
  /** Throws if the member that the step names is not fit for the call. It runs at the same time as the quorum check. */
  checkTarget?(target: Endpoint): Promise<unknown>;
  /** Returns why the call must never be sent. It is asked before anything is done to the member. */
  findObjection?(target: Endpoint): Promise<Reason | undefined>;
  /** Sends the call. Without this method, the attempt is done once the checks have passed. */
  send?(through: Endpoint): Promise<void>;
}

const targetId = (action: Action): string | undefined => ('memberId' in action ? action.memberId : undefined);

/** Returns the voters that are asked before a step is sent, and how many of them must answer. */
function requiredQuorum(
  action: Action,
  listed: MemberListEntry[],
): { voters: MemberListEntry[]; needed: number } {
  const voters = listed.filter(({ learner }) => !learner);
  const others = voters.filter(({ id }) => id !== targetId(action));
  switch (stepDefinition(action).effect) {
    case 'adds-voter':
      // The learner makes up the rest of the majority, and is checked separately.
      return { voters, needed: quorumSize(voters.length + 1) - 1 };
    case 'removes':
      return { voters: others, needed: quorumSize(others.length) };
    case 'stops':
    case 'restarts':
    case 'pauses':
      return { voters: others, needed: allowsDowntime(action) ? 0 : quorumSize(voters.length) };
    case 'adds-learner':
    case 'none':
      return { voters: [], needed: 0 };
  }
}

/** Returns the leader, or `through` if the leader does not answer this agent. */
async function findLeaderOrFallback(through: Endpoint, voters: Endpoint[], etcd: Etcd): Promise<Endpoint> {
  const { leader } = await etcd.status(through);
  const other = voters.filter(({ id }) => id === leader && id !== through.id);
  return (await firstToAnswer(etcd, other, 1))[0] ?? through;
}

/** Runs `move`, which moves leadership and returns whether that has worked, while the proxies hold calls back. */
export const withLeaderNotice = (
  { etcd, leaderNotice }: CallContext,
  voter: Endpoint,
  move: () => Promise<boolean>,
): Promise<boolean> => (leaderNotice ? leaderNotice.during(etcd, voter, move) : move());

/** Moves leadership off `target` if it leads, and returns whether it did, or the step has been withdrawn meanwhile. */
async function moveLeaderOff(
  target: Endpoint,
  through: Endpoint,
  voters: PeerEndpoint[],
  context: CallContext,
): Promise<boolean> {
  const { etcd, stillOpen } = context;
  if (voters.length === 0 || (await etcd.status(through)).leader !== target.id) return false;
  return withLeaderNotice(
    context,
    through,
    async () => !stillOpen() || (await transferLeadership(etcd, target, voters)) !== undefined,
  );
}

function clusterUnreachable(action: Action, { cluster, host }: Assignment): Reason {
  const message = `no member of ${cluster} serves a read to the agent on ${host}, which is to ${describeStep(action)}`;
  return { code: 'cluster-unreachable', host: action.host, message, hint: RETRIED };
}

function tooFewAnswered(
  action: Action,
  { host }: Assignment,
  needed: number,
  silent: PeerEndpoint[],
): Reason {
  const fault = silent.some(({ drained }) => drained) ? 'cannot be counted on' : 'did not answer';
  return {
    code: 'quorum-at-risk',
    host: action.host,
    message: `the agent on ${host} does not ${describeStep(action)}: that needs ${needed} of the other voters, and ${list(silent.map((it) => it.host))} ${fault}`,
    hint: 'This goes on by itself once they answer. Agents must be able to reach the client ports of the other members.',
  };
}

/**
 * Makes one attempt at a call. It first checks whether the call has taken effect, so it can follow any other attempt.
 * The controller's guard has approved the step, but perhaps long ago, so the voters are checked once more here.
 */
export async function attemptGuardedCall(
  action: Action,
  context: CallContext,
  call: GuardedCall,
): Promise<Attempt> {
  const { assignment, etcd, clock, stillOpen } = context;
  const removes = hasEffect(action, 'removes');
  const peers = peerEndpoints(assignment).filter(({ id }) => !removes || id !== targetId(action));
  const [through] = await firstToAnswer(etcd, peers, 1);
  if (!through)
    return allowsDowntime(action)
      ? { state: 'done' }
      : { state: 'outage', reason: clusterUnreachable(action, assignment) };

  const listed = await etcd.members(through);
  const quorum = requiredQuorum(action, listed);
  // A last voter that crashed before it had stored the removal as committed would wait for the removed one for ever.
  const leavesOneVoter = removes && quorum.voters.length === 1;
  if (call.isDone(listed)) {
    if (leavesOneVoter) await etcd.flush(through);
    return { state: 'done' };
  }

  const toEndpoint = (entry: MemberListEntry) => listedEndpoint(entry, assignment);
  const [target] = listed.filter(({ id }) => id === targetId(action)).map(toEndpoint);
  const voters = quorum.voters.map(toEndpoint);
  const objection = target && (await call.findObjection?.(target));
  if (objection) return { state: 'blocked', reason: objection };
  if (target && hasEffect(action, 'removes', 'stops', 'restarts', 'pauses')) {
    // Without this, clients would wait out an election. A leader that does not answer is about to be voted out anyway.
    const moved = await orError(moveLeaderOff(target, through, voters, context));
    if (moved === true) return { state: 'again' };
    // A caller who allows downtime accepts an election, so the step need not wait for a login.
    const isExcused = isDenied(moved) && moved.reason && allowsDowntime(action);
    if (moved instanceof EtcdError && !isExcused) throw moved;
  }
  const recipient = call.prefersLeader ? await findLeaderOrFallback(through, voters, etcd) : through;

  // This check comes last, because etcd itself takes a voter that froze seconds ago for a live one.
  const checkedAt = clock.now();
  const dependable = voters.filter(({ drained }) => !drained);
  const [answered] = await Promise.all([
    quorum.needed > 0 ? firstToAnswer(etcd, dependable, quorum.needed) : [],
    target && call.checkTarget?.(target),
  ]);
  if (answered.length < quorum.needed) {
    const silent = voters.filter((voter) => !answered.some(({ id }) => id === voter.id));
    return { state: 'outage', reason: tooFewAnswered(action, assignment, quorum.needed, silent) };
  }
  // This process may have been paused since the check, or the step may have been withdrawn.
  if (clock.now() - checkedAt > TIMING.probeTimeoutMs || !stillOpen()) return { state: 'again' };
  await call.send?.(recipient);
  if (leavesOneVoter) await etcd.flush(through);
  return { state: call.send ? 'again' : 'done' };
}

/**
 * The first half of a step that takes a member out of service. It is `done` once that member can be spared and does not
 * lead.
 */
export const makeSafeToStop = (action: Action, context: CallContext): Promise<Attempt> =>
  attemptGuardedCall(action, context, {
    isDone: (listed) => !listed.some(({ id }) => id === targetId(action)),
  });
