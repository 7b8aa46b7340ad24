import type { Reason } from '../../contracts/errors.ts';
import type { Action } from '../../contracts/steps.ts';
import { allowsDowntime, hasEffect, stepDefinition } from '../../operations/steps.ts';
import { removalNeedsQuorum, stepLosesQuorum } from '../../reasons/quorum.ts';
import { are, count } from '../../runtime/words.ts';
import type { Membership } from '../health/assessment.ts';
import { allVoters, countUp, toVoter, type Voter } from '../health/membership.ts';
import { quorumSize } from '../model/state.ts';

/** Returns the voters as an action would leave them, or undefined if it does not affect the quorum. */
function predictVoters(
  action: Action,
  membership: Membership,
): { verb: string; voters: Voter[] } | undefined {
  const target = membership.members.find(({ incarnation }) => incarnation === action.member);
  if (!target) return undefined;
  const others = allVoters({
    ...membership,
    members: membership.members.filter((member) => member !== target),
  });
  const definition = stepDefinition(action);
  switch (definition.effect) {
    case 'none':
    case 'adds-learner':
      return undefined;
    case 'adds-voter':
      return { verb: definition.gerund, voters: [...others, toVoter(target)] };
    case 'removes':
      return target.role === 'voter' ? { verb: definition.gerund, voters: others } : undefined;
    case 'stops':
    case 'restarts':
    case 'pauses':
      // A restart takes nothing from a member that is not running, and may be what fixes it.
      if (definition.effect === 'restarts' && target.because === 'not-running') return undefined;
      if ((target.role !== 'voter' && !target.promoteSent) || allowsDowntime(action)) return undefined;
      return { verb: definition.gerund, voters: [...others, { name: target.host, state: 'down' }] };
  }
}

export function describeAbsent(voters: Voter[]): string[] {
  return (['down', 'drained', 'taking its turn', 'not heard of'] as const).flatMap((state) => {
    const names = voters.filter((voter) => voter.state === state).map(({ name }) => name);
    return names.length > 0 ? are(names, state) : [];
  });
}

const describeVoters = (voters: Voter[], absent: string[]): string =>
  [count(voters.length, 'voter'), ...absent].join(', ');

/** A removal is a write like any other, so it cannot give a cluster its quorum back. */
function checkRemovalQuorum({ host }: Action, voters: Voter[], membership: Membership): Reason | undefined {
  const up = countUp(voters);
  const needed = quorumSize(voters.length);
  if (up >= needed) return undefined;
  return removalNeedsQuorum(
    membership.cluster,
    host,
    describeVoters(voters, describeAbsent(voters)),
    up,
    needed,
  );
}

/** An etcd that runs on deleted files holds the last copy of them, so stopping it would lose them. */
function checkDataLoss(action: Action, { members }: Membership): Reason | undefined {
  if (!hasEffect(action, 'restarts', 'stops')) return undefined;
  const { member, host } = action;
  const deleted = members.find(({ incarnation }) => incarnation === member)?.own?.deletedFiles?.reason;
  return deleted && { ...deleted, message: `${host} is not stopped, since ${deleted.message}` };
}

/**
 * Refuses a step unless a majority of the remaining voters is known to be up. etcd does not check that: it promotes a
 * dead learner, and removes a live voter just after another has frozen. Every step passes through this guard.
 */
export function guard(action: Action, membership: Membership): Reason | undefined {
  const loss = checkDataLoss(action, membership);
  if (loss) return loss;
  const outcome = predictVoters(action, membership);
  if (!outcome) return undefined;
  const up = countUp(outcome.voters);
  const needed = quorumSize(outcome.voters.length);
  const before = allVoters(membership);
  if (up >= needed)
    return hasEffect(action, 'removes') ? checkRemovalQuorum(action, before, membership) : undefined;

  const absent = describeAbsent(before.filter(({ name }) => name !== action.host));
  return stepLosesQuorum({
    cluster: membership.cluster,
    host: action.host,
    verb: outcome.verb,
    voters: describeVoters(before, absent),
    up,
    left: outcome.voters.length,
    needed,
    othersAbsent: absent.length > 0,
    offersDowntime: 'allowDowntime' in action,
  });
}

export type Guard = typeof guard;
