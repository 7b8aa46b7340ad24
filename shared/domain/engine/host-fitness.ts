import type { Reason } from '../../contracts/errors.ts';
import type { Decision } from '../../contracts/events.ts';
import { applyDecision } from '../model/evolve.ts';
import { checkLaterEvent } from '../model/later-hosts.ts';
import type { PlannerInput } from '../model/planner-input.ts';
import { allMembers, type Cluster } from '../model/state.ts';
import { checkNeeds, clusterNeeds, type HostNeed } from './capabilities.ts';

/**
 * Returns why some host cannot do what a decision asks of it. Only new demands count, so that a cluster that already
 * has such a host can still be repaired.
 */
export function checkHostFitness(
  before: Cluster | undefined,
  decision: Decision,
  input: PlannerInput,
): Reason | undefined {
  const after = applyDecision(before, decision, input.fleet.seq + 1);
  if (!after) return undefined;
  const present = before?.members.map(({ host }) => host) ?? [];
  const known = before ? allMembers(before).map(({ incarnation }) => incarnation) : [];
  const [later] = allMembers(after)
    .filter(({ host, incarnation }) => !present.includes(host) && !known.includes(incarnation))
    .flatMap(({ host }) => checkLaterEvent(host, input.fleet) ?? []);
  if (later) return later;

  // A new rollout gives every member a step, so all needs count as new.
  const startsRollout = after.rollout !== undefined && after.rollout.id !== before?.rollout?.id;
  const standing = before && !startsRollout ? clusterNeeds(before) : [];
  const isNew = ({ member, capability }: HostNeed) =>
    !standing.some((need) => need.member === member && need.capability === capability);
  return checkNeeds(clusterNeeds(after).filter(isNew), input);
}
