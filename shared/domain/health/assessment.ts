import type { Reason } from '../../contracts/errors.ts';
import type { Observation, Roster, RosterMember } from '../../contracts/report.ts';
import type { Hearing, World } from '../model/planner-input.ts';
import type { Cluster, Member, RolloutState } from '../model/state.ts';
import type { Judgement, Testimony } from './evidence.ts';

/** A member, and what the evidence says of it. */
export interface Seen extends Member, Judgement {
  presence: Hearing['presence'];
  own: Observation | undefined;
  stranded: Reason | undefined;
  /** Its host is ready for its next step in joining: the add, or the promotion. */
  ready: boolean;
  /** A step may take it out of service at any moment, or has. */
  interrupted: boolean;
}

/** In etcd's list, but not put there by Quorate. */
export type Stranger = RosterMember & Judgement;

/** A cluster's logged state, joined with all fresh evidence. Planner, views and gates all start from this. */
export interface Assessment {
  cluster: Cluster;
  world: World;
  members: Seen[];
  testimonies: Testimony[];
  /** The newest member list that shows every change confirmed so far. */
  roster: Roster | undefined;
  strangers: Stranger[];
  /** Members that etcd's list has lost although nobody asked for that. */
  missing: Seen[];
  /** The etcd id of the leader. */
  leader: string | undefined;
  /** Why no change may be made to this cluster at all. */
  halt: Reason | undefined;
}

/** A member whose data is not that of all the others, and is not that of a majority either. */
export interface Mismatch {
  member: Seen;
  /** The members that hold other data. */
  others: Seen[];
  /** Those of them that agree with a majority of the voters. With none, nobody knows which data is right. */
  majority: Seen[];
  revision: number;
}

/** The part of an assessment that steps are chosen from. A dry run carries one forward by itself. */
export interface Layout {
  cluster: string;
  seats: Seen[];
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
