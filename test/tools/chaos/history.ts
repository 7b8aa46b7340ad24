import type { ClusterView, Snapshot } from '../../../shared/sdk/index.ts';

export interface OperationRecord {
  kind: string;
  /** The command as a person would type it. */
  text: string;
  /**
   * `reverted` means that a member failed and was rolled back. `failed` means an error that no operation should end in.
   */
  outcome: 'open' | 'done' | 'refused' | 'superseded' | 'reverted' | 'failed';
  detail?: string;
}

export interface ListedMember {
  id: string;
  host: string;
  peerUrl: string;
  clientUrl: string;
  learner: boolean;
}

/** What one member said when it was asked directly. */
export interface MemberObservation {
  host: string;
  values: Record<string, string>;
  hash: { revision: number; value: number };
  listed: ListedMember[];
  version: string;
}

/** The state after the faults had ended and Quorate had been given time. */
export interface SettledState {
  /** The view is null if no projector answered. */
  view: ClusterView | null;
  operations: OperationRecord[];
  etcds: { host: string; pid: number }[];
  /** The services that ended without having been killed. */
  exits: string[];
  /** The state before the release, if the cluster was to be released. */
  released?: Pick<SettledState, 'view' | 'etcds'>;
  /** Whether the server says that it knows no such cluster. */
  gone?: boolean;
}

export interface Check extends SettledState {
  /** The cluster's id before this round. */
  clusterId: string;
  /** Whether this round has restored or recovered the cluster, which gives it another id. */
  replaced?: boolean;
  /** The version that this round has upgraded the cluster to. */
  version?: string;
  /** A snapshot that was saved for this check, and the one that was given as the newest straight afterwards. */
  snapshots?: { saved: Snapshot; newest: Snapshot; keysAtPoint: string[] };
  /** The writes that were owed before the last saved change was made into a snapshot, whose keys are `keysAtPoint`. */
  owedAtPoint?: string[];
  /**
   * Every write that was acknowledged before the first member was read, except those that a restore undid or a recovery
   * could not have kept.
   */
  acknowledged: Record<string, string>;
  /** How many of those writes are new since the previous check. */
  fresh: number;
  testimonies: MemberObservation[];
}

export interface Leftovers {
  processes: string[];
  namespaces: string[];
  folders: string[];
}

/** A record of what a campaign did and saw, which the judges evaluate. */
export interface History {
  /** `during` is the step that the log showed open, or the save or restore that the fault was aimed at. */
  faults: { kind: string; target: string; during?: string }[];
  operations: OperationRecord[];
  checks: Check[];
}
