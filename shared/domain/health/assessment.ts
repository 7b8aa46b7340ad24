import type { Reason } from '../../contracts/errors.ts';
import type { Imported } from '../../contracts/import.ts';
import type { MemberList, MemberListEntry, Observation } from '../../contracts/report.ts';
import type { Action } from '../../contracts/steps.ts';
import type { EtcdConditions } from '../../operations/step-definition.ts';
import type { AgentStatus, PlannerInput } from '../model/planner-input.ts';
import type { Cluster, Member, RolloutState } from '../model/state.ts';
import type { Zone } from '../model/zones.ts';
import type { FreshObservation, HealthEvidence } from './evidence.ts';

/** A member's logged state, joined with what the agents observe of it. */
export interface ObservedMember extends Member, HealthEvidence {
  presence: AgentStatus['presence'];
  /** The fresh observation from the member's own agent, if there is one. */
  own: Observation | undefined;
  /** Why its agent cannot open its folder. */
  stranded: Reason | undefined;
  /** It is ready for its next step in joining: the add, or the promotion. */
  ready: boolean;
  /** A step has taken it out of service, or may do so at any moment. */
  interrupted: boolean;
}

/** A member in etcd's member list that Quorate did not add. */
export type UnmanagedMember = MemberListEntry & HealthEvidence;

/** A cluster's logged state, joined with all fresh observations. The planner, views and gates all start from this. */
export interface Assessment {
  cluster: Cluster;
  input: PlannerInput;
  members: ObservedMember[];
  observations: FreshObservation[];
  /** The newest member list that shows every change confirmed so far. */
  memberList: MemberList | undefined;
  unmanaged: UnmanagedMember[];
  /** The members that are missing from etcd's member list although Quorate did not remove them. */
  missing: ObservedMember[];
  /** The etcd id of the leader. */
  leader: string | undefined;
  /** Why no change may be made to this cluster at all. */
  halt: Reason | undefined;
}

/** A member whose data differs from another member's, and is not shared by a majority of the voters. */
export interface Mismatch {
  member: ObservedMember;
  /** The members that hold other data. */
  others: ObservedMember[];
  /**
   * Those of `others` that agree with a majority of the voters. If there are none, nobody knows which data is right.
   */
  majority: ObservedMember[];
  revision: number;
}

/** The restarts that changed TLS files call for. */
export interface Reloads {
  /** The incarnations of the voters that have the new files, and have yet to be restarted with them. */
  due: string[];
  /** The step that is under way, if it is one of these. */
  open: Action | undefined;
  /** The members are to listen with TLS from now on. */
  listenWithTls: boolean;
  allowDowntime: boolean;
  /** The hosts whose access has been revoked, and whose members therefore cannot be counted on. */
  revokedHosts: string[];
}

/** An import that is not finished. */
export interface ImportProgress extends Pick<Imported, 'phase' | 'task' | 'allowDowntime'> {
  /** The incarnations of the members that have yet to be taken over, or to be handed back. */
  due: string[];
  /** The step that is under way. */
  open: Action | undefined;
}

/** The part of an assessment from which steps are chosen. A dry run advances a copy of it step by step. */
export interface Membership extends EtcdConditions {
  cluster: string;
  members: ObservedMember[];
  /** The zone of each member's host. */
  zones: Map<string, Zone>;
  unmanaged: UnmanagedMember[];
  /** The etcd id of the leader. */
  leader: string | undefined;
  rollout: RolloutState | undefined;
  /** The snapshot that precedes a change of version or a takeover has yet to be stored. */
  awaitsSnapshot: boolean;
  mismatches: Mismatch[];
  /** The steps that open operations have asked for by name, oldest first. */
  requestedSteps: Action[];
  reloads: Reloads;
  takeover: ImportProgress | undefined;
}
