import type { Assessment, Seen, Stranger } from './assess.ts';

export interface Seat extends Seen {
  /** Its host is ready for its next step in joining: the add, or the promotion. */
  ready: boolean;
}

/** The part of an assessment that steps are chosen from. A dry run carries one forward by itself. */
export interface Layout {
  cluster: string;
  seats: Seat[];
  strangers: Stranger[];
}

function isReady(member: Seen, { world }: Assessment): boolean {
  if (member.drain) return false;
  // With its agent silent, the executor's own look at the learner has to do.
  if (member.role === 'learner')
    return (
      member.health === 'up' && (member.own ? member.own.status !== undefined : member.presence === 'silent')
    );
  return member.own?.ready === true && !world.fleet.hosts.get(member.host)?.drained;
}

export function layoutOf(assessment: Assessment): Layout {
  const { cluster, members, missing, strangers } = assessment;
  const seats = members
    .filter((member) => !missing.includes(member))
    .map((member) => ({ ...member, ready: isReady(member, assessment) }));
  return { cluster: cluster.name, seats, strangers };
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
