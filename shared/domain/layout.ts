import type { Assessment, Seen, Stranger } from './assess.ts';

export type Seat = Seen;

/** The part of an assessment that steps are chosen from. A dry run carries one forward by itself. */
export interface Layout {
  cluster: string;
  seats: Seat[];
  strangers: Stranger[];
}

export function layoutOf({ cluster, members, missing, strangers }: Assessment): Layout {
  return { cluster: cluster.name, seats: members.filter((member) => !missing.includes(member)), strangers };
}

export interface Voter {
  /** A host's name, or the etcd id of a stranger. */
  name: string;
  state: 'up' | 'down' | 'drained' | 'not heard of';
}

export function voterOf({ host, health, drain }: Pick<Seat, 'host' | 'health' | 'drain'>): Voter {
  if (drain) return { name: host, state: 'drained' };
  return { name: host, state: health === 'unknown' ? 'not heard of' : health };
}

export const votersOf = ({ seats, strangers }: Layout): Voter[] => [
  ...seats.filter(({ role }) => role === 'voter').map(voterOf),
  ...strangers.filter(({ learner }) => !learner).map(({ id, health }) => voterOf({ host: id, health })),
];
