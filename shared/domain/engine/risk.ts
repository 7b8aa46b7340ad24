// Refuses a command at once if the guard would later refuse one of its steps.

import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { stepDownAction } from '../../operations/drain/plan.ts';
import { wouldBeOnlyVoter } from '../../reasons/membership.ts';
import { wouldBlockRollout } from '../../reasons/rollouts.ts';
import { assess } from '../health/assess.ts';
import type { PlannerInput } from '../model/planner-input.ts';
import { type Cluster, findPredecessor, isWanted } from '../model/state.ts';
import { dryRun, healthyMembership } from './dry-run.ts';
import { guard } from './guard.ts';

export const quorumRisks = (cluster: Cluster, input: PlannerInput): Reason[] =>
  dryRun(assess(cluster, input)).stuck.filter(({ code }) => code === 'quorum-at-risk');

/**
 * A dry run stops at the first drain that it cannot make, so a drain that queues behind that one is checked separately.
 */
function checkStop(host: string, cluster: Cluster, input: PlannerInput): Reason | undefined {
  const membership = healthyMembership(assess(cluster, input));
  const member = membership.members.find(
    (it) => it.host === host && it.drain && !it.drain.halted && isWanted(it),
  );
  const action = member && stepDownAction(member);
  return action && member.because !== 'not-running' ? guard(action, membership) : undefined;
}

/** A member is rebuilt from the others, so one of them has to stay. */
function checkRebuild(cluster: Cluster, input: PlannerInput): Reason | undefined {
  const { members } = healthyMembership(assess(cluster, input));
  const [only, another] = members.filter(isWanted);
  const old = only && !another ? findPredecessor(only, members) : undefined;
  return old?.role === 'voter' ? wouldBeOnlyVoter(cluster.name, old.host) : undefined;
}

/**
 * Returns why the guard would refuse the steps that a command's events call for. Only what the command itself takes
 * away counts against it, so that a change that is stuck can always be undone.
 */
export function checkQuorumRisk(
  events: ClusterEvent[],
  before: Cluster,
  after: Cluster,
  input: PlannerInput,
): Reason | undefined {
  // `--allow-downtime` does not allow the loss of data, which is all that the guard checks for such a drain.
  const [loss] = events.flatMap((event) =>
    event.type === 'membership.drained' && event.allowDowntime
      ? (checkStop(event.host, after, input) ?? [])
      : [],
  );
  if (loss) return loss;
  const taken = events.flatMap((event) =>
    event.type === 'membership.unwanted' || (event.type === 'membership.drained' && !event.allowDowntime)
      ? event.host
      : [],
  );
  if (taken.length === 0) return undefined;
  const wasSafe = quorumRisks(before, input).length === 0;
  const findRisk = (cluster: Cluster) =>
    quorumRisks(cluster, input).find(({ host = '' }) => wasSafe || taken.includes(host));
  const own =
    checkRebuild(after, input) ??
    taken.flatMap((host) => checkStop(host, after, input) ?? []).at(0) ??
    findRisk({ ...after, rollout: undefined });
  if (own || !after.rollout || after.rollout.automatic) return own;
  const toRollout = findRisk(after);
  return toRollout && wouldBlockRollout(after.name, after.rollout.kind, toRollout);
}
