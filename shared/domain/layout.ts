import type { Assessment, Seen, Stranger } from './assess.ts';
import { isCorruptAlarmSpent, type Mismatch, mismatchesOf } from './integrity.ts';
import type { RolloutState } from './state.ts';
import { isFull } from './verdict.ts';

export type Seat = Seen;

/** The part of an assessment that steps are chosen from. A dry run carries one forward by itself. */
export interface Layout {
  cluster: string;
  seats: Seat[];
  strangers: Stranger[];
  /** The etcd id of the leader. */
  leader: string | undefined;
  rollout: RolloutState | undefined;
  /** The snapshot that comes before a change of version is not stored yet. */
  awaitsSnapshot: boolean;
  /** etcd has raised a NOSPACE alarm. */
  full: boolean;
  mismatches: Mismatch[];
  /** etcd has raised a CORRUPT alarm, and the voters have since been seen to agree. */
  corruptAlarmSpent: boolean;
  /** The incarnation of a voter that says that a downgrade is enabled. */
  downgradeSeenBy: string | undefined;
}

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
}: Pick<Seat, 'host' | 'health'> & Partial<Seat>): Voter {
  if (drain) return { name: host, state: 'drained' };
  if (interrupted) return { name: host, state: 'taking its turn' };
  return { name: host, state: health === 'unknown' ? 'not heard of' : health };
}

export const votersOf = ({ seats, strangers }: Layout): Voter[] => [
  ...seats.filter(({ role }) => role === 'voter').map(voterOf),
  ...strangers.filter(({ learner }) => !learner).map(({ id, health }) => voterOf({ host: id, health })),
];
