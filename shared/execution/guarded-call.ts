import type { AgentDeps } from '../../services/agent/deps.ts';
import type { Assignment } from '../contracts/assignment.ts';
import { isJoined, type JoinedAssignment } from '../contracts/assignment.ts';
import type { Reason } from '../contracts/errors.ts';
import type { MemberListEntry } from '../contracts/report.ts';
import type { Action } from '../contracts/steps.ts';
import { TIMING } from '../contracts/timing.ts';
import { describeStep } from '../domain/engine/plan-steps.ts';
import { majorityOf } from '../domain/model/state.ts';
import { type Endpoint, type Etcd, EtcdError, firstToAnswer, isDenied, orError } from '../etcd/client.ts';
import { list } from '../runtime/words.ts';
import { listedEndpoint, type PeerEndpoint, peerEndpoints } from './endpoints.ts';
import { transferLeadership } from './leader-transfer.ts';

export type Attempt =
  /** `again`: something was sent or has changed, and the next look will tell. */
  { state: 'done' | 'again' } | { state: 'waiting' | 'outage' | 'blocked'; reason: Reason };

/** What changes etcd's list, or begins by making sure that the list can spare a voter. */
type Guarded = Exclude<Action, { kind: 'disarm' | 'cancel-downgrade' }>;

const RETRIED = 'This is tried again for as long as it takes.';

function isDone(action: Guarded, listed: MemberListEntry[]): boolean {
  if (action.kind === 'add-learner') return listed.some(({ peerUrl }) => peerUrl === action.peerUrl);
  const target = listed.find(({ id }) => id === action.memberId);
  if (!target) return true;
  if (action.kind === 'promote') return !target.learner;
  return action.kind === 'update-peer' && target.peerUrl === action.peerUrl;
}

/** The voters that must answer before an action is sent, and how many of them. */
function quorumFor(
  action: Guarded,
  listed: MemberListEntry[],
): { voters: MemberListEntry[]; needed: number } {
  const voters = listed.filter(({ learner }) => !learner);
  const others = voters.filter(({ id }) => !('memberId' in action) || id !== action.memberId);
  switch (action.kind) {
    case 'promote':
      // The learner itself is asked apart, since it serves no reads yet.
      return { voters, needed: majorityOf(voters.length + 1) - 1 };
    case 'remove':
      return { voters: others, needed: majorityOf(others.length) };
    case 'step-down':
    case 'restart':
    case 'defrag':
      return { voters: others, needed: action.allowDowntime ? 0 : majorityOf(voters.length) };
    case 'add-learner':
    case 'update-peer':
      return { voters: [], needed: 0 };
  }
}

function send(action: Guarded, etcd: Etcd, through: Endpoint): Promise<void> | undefined {
  switch (action.kind) {
    case 'add-learner':
      return etcd.addLearner(through, action.peerUrl);
    case 'promote':
      return etcd.promote(through, action.memberId);
    case 'remove':
      return etcd.remove(through, action.memberId);
    case 'update-peer':
      return etcd.updatePeer(through, action.memberId, action.peerUrl);
    case 'step-down':
    case 'restart':
    case 'defrag':
      return undefined;
  }
}

/**
 * The member to send a promotion to. A follower forwards it without the certificate's user, so with etcd's auth on it
 * would time out. A follower still has to do if the leader does not answer this agent.
 */
async function leaderOr(through: Endpoint, voters: Endpoint[], etcd: Etcd): Promise<Endpoint> {
  const { leader } = await etcd.status(through);
  const other = voters.filter(({ id }) => id === leader && id !== through.id);
  return (await firstToAnswer(etcd, other, 1))[0] ?? through;
}

/** Says whether leadership was moved. */
async function moveLeaderOff(
  target: Endpoint,
  through: Endpoint,
  voters: PeerEndpoint[],
  etcd: Etcd,
): Promise<boolean> {
  const leads = (await etcd.status(through)).leader === target.id;
  return leads && (await transferLeadership(etcd, target, voters)) !== undefined;
}

async function tryOnce(
  action: Guarded,
  assignment: JoinedAssignment,
  { etcd, clock }: AgentDeps,
  stillOpen: () => boolean,
): Promise<Attempt> {
  const { host } = action;
  const targetId = 'memberId' in action ? action.memberId : undefined;
  const peers = peerEndpoints(assignment).filter(({ id }) => action.kind !== 'remove' || id !== targetId);
  const [through] = await firstToAnswer(etcd, peers, 1);
  if (!through) {
    if ('allowDowntime' in action && action.allowDowntime) return { state: 'done' };
    const message = `no member of ${assignment.cluster} serves a read to the agent on ${assignment.host}, which is to ${describeStep(action)}`;
    return { state: 'outage', reason: { code: 'cluster-unreachable', host, message, hint: RETRIED } };
  }
  const listed = await etcd.members(through);
  // A last voter that crashed before it had stored the removal as committed would wait for the other for ever.
  const leavesOneVoter = action.kind === 'remove' && quorumFor(action, listed).voters.length === 1;
  if (isDone(action, listed)) {
    if (leavesOneVoter) await etcd.flush(through);
    return { state: 'done' };
  }

  const endpoints = (members: MemberListEntry[]): PeerEndpoint[] =>
    members.map((it) => listedEndpoint(it, assignment));
  const [target] = endpoints(listed.filter(({ id }) => id === targetId));
  const { voters, needed } = quorumFor(action, listed);
  if (target && (action.kind === 'remove' || 'allowDowntime' in action)) {
    // Without this, clients would wait out an election. A leader that does not answer is about to lose its post anyway.
    const moved = await orError(moveLeaderOff(target, through, endpoints(voters), etcd));
    if (moved === true) return { state: 'again' };
    // Whoever allows downtime accepts an election, and need not wait for a login.
    const isExcused = isDenied(moved) && moved.reason && 'allowDowntime' in action && action.allowDowntime;
    if (moved instanceof EtcdError && !isExcused) throw moved;
  }
  const recipient = action.kind === 'promote' ? await leaderOr(through, endpoints(voters), etcd) : through;

  // Last of all before the call, since etcd itself takes a voter that froze seconds ago for a live one.
  const checkedAt = clock.now();
  const [answered] = await Promise.all([
    needed > 0
      ? firstToAnswer(
          etcd,
          endpoints(voters).filter(({ drained }) => !drained),
          needed,
        )
      : [],
    action.kind === 'promote' && target && etcd.status(target),
    // The host may have moved on since, and an address where nobody is can cost the quorum.
    action.kind === 'update-peer' && target && etcd.probePeer({ ...target, peerUrl: action.peerUrl }),
  ]);
  if (answered.length < needed) {
    const silent = endpoints(voters).filter((voter) => !answered.some(({ id }) => id === voter.id));
    const message = `the agent on ${assignment.host} does not ${describeStep(action)}: that needs ${needed} of the other voters, and ${list(silent.map((it) => it.host))} ${silent.some(({ drained }) => drained) ? 'cannot be counted on' : 'did not answer'}`;
    const hint =
      'This goes on by itself once they answer. Agents must be able to reach the client ports of the other members.';
    return { state: 'outage', reason: { code: 'quorum-at-risk', host, message, hint } };
  }
  // This process may have been paused since the check, or the step called off.
  if (clock.now() - checkedAt > TIMING.probeTimeoutMs || !stillOpen()) return { state: 'again' };

  const call = send(action, etcd, recipient);
  await call;
  if (leavesOneVoter) await etcd.flush(through);
  return { state: call ? 'again' : 'done' };
}

/** etcd's refusals that end by themselves, by the text that is their only mark. */
const PASSING: [RegExp, code: string, (action: Action) => string][] = [
  [
    /unhealthy cluster/,
    'etcd-settling',
    (action) => `etcd will ${describeStep(action)} once its voters have been connected for 5 s`,
  ],
  [
    /not enough started members/,
    'etcd-settling',
    (action) => `etcd will ${describeStep(action)} once enough of its members have started`,
  ],
  [
    /in sync with leader/,
    'catching-up',
    ({ host }) => `etcd will promote ${host} once it has caught up with the leader`,
  ],
];

/** Answers that the same call would get for ever. */
const FINAL = /URLs are invalid|unknown (method|service)/i;

function outcomeOf(error: EtcdError, action: Action): Attempt {
  const { host } = action;
  if (error.kind === 'denied') {
    const message = `the agent logs in to etcd, in order to ${describeStep(action)}`;
    return {
      state: 'outage',
      reason: error.reason ?? { code: 'step-running', host, message, hint: RETRIED },
    };
  }
  const passing = PASSING.find(([pattern]) => pattern.test(error.message));
  if (passing)
    return {
      state: 'waiting',
      reason: { code: passing[1], host, message: passing[2](action), hint: RETRIED },
    };
  if (FINAL.test(error.message)) {
    const message = `etcd refuses to ${describeStep(action)}: ${error.message}`;
    const hint = 'Asking again would not help. Remove the cause, then pause and resume the cluster.';
    return { state: 'blocked', reason: { code: 'etcd-refused', host, message, hint } };
  }
  const message = `the call to ${describeStep(action)} has not gone through yet: ${error.message}`;
  return { state: 'outage', reason: { code: 'etcd-call-failed', host, message, hint: RETRIED } };
}

/** Turns an error of etcd's into what it means for the step. */
export async function orOutcome(action: Action, work: Promise<Attempt>): Promise<Attempt> {
  const result = await orError(work);
  return result instanceof EtcdError ? outcomeOf(result, action) : result;
}

/**
 * One attempt at a step. It starts by looking whether the step has happened, so it can follow any other attempt.
 * A step that interrupts a member is `done` here once that member can be spared and does not lead.
 */
export const attempt = (
  action: Guarded,
  assignment: JoinedAssignment,
  deps: AgentDeps,
  stillOpen: () => boolean,
): Promise<Attempt> => orOutcome(action, tryOnce(action, assignment, deps, stillOpen));

/** One attempt at making it safe to stop the agent's own member. */
export async function stepDown(
  assignment: Assignment,
  deps: AgentDeps,
  stillWanted: () => boolean,
): Promise<Attempt> {
  if (!isJoined(assignment) || assignment.identity.learner) return { state: 'done' };
  const { host, member, peers, identity } = assignment;
  const allowDowntime = peers.find((peer) => peer.member === member)?.drain?.allowDowntime ?? false;
  return attempt(
    { kind: 'step-down', host, member, memberId: identity.memberId, allowDowntime },
    assignment,
    deps,
    stillWanted,
  );
}
