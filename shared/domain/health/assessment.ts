import type { Reason } from '../../contracts/errors.ts';
import type { MemberList, MemberListEntry, Observation } from '../../contracts/report.ts';
import type { EtcdConditions } from '../../operations/step-definition.ts';
import type { AgentStatus, PlannerInput } from '../model/planner-input.ts';
import type { Cluster, Member, RolloutState } from '../model/state.ts';
import type { FreshObservation, HealthEvidence } from './evidence.ts';

/** A member, and what the evidence says of it. */
export interface ObservedMember extends Member, HealthEvidence {
  presence: AgentStatus['presence'];
  own: Observation | undefined;
  stranded: Reason | undefined;
  /** Its host is ready for its next step in joining: the add, or the promotion. */
  ready: boolean;
  /** A step may take it out of service at any moment, or has. */
  interrupted: boolean;
}

/** In etcd's list, but not put there by Quorate. */
export type UnmanagedMember = MemberListEntry & HealthEvidence;

/** A cluster's logged state, joined with all fresh evidence. Planner, views and gates all start from this. */
export interface Assessment {
  cluster: Cluster;
  input: PlannerInput;
  members: ObservedMember[];
  observations: FreshObservation[];
  /** The newest member list that shows every change confirmed so far. */
  memberList: MemberList | undefined;
  unmanaged: UnmanagedMember[];
  /** Members that etcd's list has lost although nobody asked for that. */
  missing: ObservedMember[];
  /** The etcd id of the leader. */
  leader: string | undefined;
  /** Why no change may be made to this cluster at all. */
  halt: Reason | undefined;
}

/** A member whose data is not that of all the others, and is not that of a majority either. */
export interface Mismatch {
  member: ObservedMember;
  /** The members that hold other data. */
  others: ObservedMember[];
  /** Those of them that agree with a majority of the voters. With none, nobody knows which data is right. */
  majority: ObservedMember[];
  revision: number;
}

/** The part of an assessment that steps are chosen from. A dry run carries one forward by itself. */
export interface Membership extends EtcdConditions {
  cluster: string;
  members: ObservedMember[];
  unmanaged: UnmanagedMember[];
  /** The etcd id of the leader. */
  leader: string | undefined;
  rollout: RolloutState | undefined;
  /** The snapshot that comes before a change of version is not stored yet. */
  awaitsSnapshot: boolean;
  mismatches: Mismatch[];
}
