import type { Assessment, Layout, Seen } from './assessment.ts';
import { isCorruptAlarmSpent, mismatchesOf } from './integrity.ts';
import { isFull } from './verdict.ts';

export function layoutOf(assessment: Assessment): Layout {
  const { cluster, members, missing, strangers, leader } = assessment;
  const { rollout, orders } = cluster;
  return {
    cluster: cluster.name,
    seats: members.filter((member) => !missing.includes(member)),
    strangers,
    leader,
    rollout,
    awaitsSnapshot: orders.some(({ cause }) => cause === 'upgrade'),
    full: rollout !== undefined && isFull(assessment),
    mismatches: mismatchesOf(assessment),
    corruptAlarmSpent: isCorruptAlarmSpent(assessment),
    downgradeSeenBy: members.find(
      ({ role, own }) => role === 'voter' && own?.quorum && own.status?.downgrading,
    )?.incarnation,
  };
}

export interface Voter {
  /** A host's name, or the etcd id of a stranger. */
  name: string;
  state: 'up' | 'down' | 'drained' | 'taking its turn' | 'not heard of';
}

export function voterOf({
  host,
  health,
  drain,
  interrupted,
}: Pick<Seen, 'host' | 'health'> & Partial<Seen>): Voter {
  if (drain) return { name: host, state: 'drained' };
  if (interrupted) return { name: host, state: 'taking its turn' };
  return { name: host, state: health === 'unknown' ? 'not heard of' : health };
}

export const votersOf = ({ seats, strangers }: Layout): Voter[] => [
  ...seats.filter(({ role }) => role === 'voter').map(voterOf),
  ...strangers.filter(({ learner }) => !learner).map(({ id, health }) => voterOf({ host: id, health })),
];
