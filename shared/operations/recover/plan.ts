import type { Reason } from '../../contracts/errors.ts';
import type { Rule } from '../../domain/engine/rule.ts';
import type { PlannerInput } from '../../domain/model/planner-input.ts';
import type { Cluster } from '../../domain/model/state.ts';
import { failRestore } from '../restore/successor.ts';
import { quorumIsBack, survivorIsLearner, survivorLostData } from './reasons.ts';

/**
 * Cancels a recovery if the cluster has had a quorum since it was requested. An agent fetches a member list only after
 * a read through the quorum, and the list carries the generation that the agent held then.
 */
export const cancelRecoveryOnQuorum: Rule = ({ cluster, observations }) => {
  const { name, successor } = cluster;
  if (!successor?.survivor) return [];
  const observed = observations.find(
    ({ observation }) => (observation.roster?.generation ?? -1) >= successor.generation,
  );
  if (!observed) return [];
  const reason = quorumIsBack(name, observed.member.host);
  return failRestore(cluster, successor, reason);
};

/** What etcd says when it is made to run alone on the data of a member that never heard of its own promotion. */
const LEARNERS_DATA = 'removed all voters';

/** Returns why a recovery can never get its seed: its survivor does not have a voter's data. */
export function checkSurvivor({ name, orders }: Cluster, input: PlannerInput): Reason | undefined {
  const host = orders.find(({ salvage }) => salvage)?.salvage?.host;
  const trouble = input.snapshotStatus(name)?.trouble;
  if (host === undefined || trouble?.host !== host) return undefined;
  if (trouble.code === 'salvage-failed' && trouble.message.includes(LEARNERS_DATA))
    return survivorIsLearner(name, host);
  if (trouble.code !== 'data-lost') return undefined;
  return survivorLostData(name, host, trouble);
}
