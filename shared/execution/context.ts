import type { JoinedAssignment } from '../contracts/assignment.ts';
import type { Reason } from '../contracts/errors.ts';
import type { Custody } from '../contracts/import.ts';
import type { EtcdStatus } from '../contracts/report.ts';
import type { Action } from '../contracts/steps.ts';
import type { Endpoint, Etcd } from '../etcd/client.ts';
import type { ActionOf } from '../operations/step-definition.ts';
import type { Clock } from '../runtime/clock.ts';
import type { LeaderNotice } from './leader-notice.ts';

/**
 * How one attempt at a step has ended. `again` means that something was sent or has changed, and the next attempt will
 * see the result.
 */
export type Attempt =
  { state: 'done' | 'again' } | { state: 'waiting' | 'outage' | 'blocked'; reason: Reason };

/** The etcd process that a member's agent runs. */
export interface RunningEtcd {
  /** Returns its version, which is empty if neither the agent nor etcd has reported one. */
  version(): string;
  /** Stops the process if `stillSafe` holds by then. The agent then starts etcd as the assignment says. */
  restart(stillSafe: () => boolean): Promise<void>;
  /**
   * Tells the process to stop if `stillSafe` holds by then, runs `remove` while it is stopping, and then ends it. The
   * agent starts etcd again unless that attempt is `done`.
   */
  stopDuring(remove: () => Promise<Attempt>, stillSafe: () => boolean): Promise<Attempt>;
}

/** Passes an imported member between its old supervisor and its agent. */
export interface OwnHandover {
  /** `failure` says why the open takeover has failed on this host. */
  state(): { custody: Custody | undefined; failure: Reason | undefined };
  /** Does all that can be done while the old etcd still runs, or returns why the takeover cannot begin. */
  prepare(): Promise<Reason | undefined>;
  /** Returns why the agent can neither stop nor start the old etcd now. */
  checkControl(): Promise<Reason | undefined>;
  /** Begins to take the member over, or to hand it back, if that is `stillWanted` by then. */
  begin(custody: 'stopping' | 'returning', stillWanted: () => boolean): Promise<void>;
}

/** What the executing agent lets a step do with the agent's own member and host. */
export interface OwnMember {
  /** Returns where the member answers, once its etcd has started. */
  endpoint(): Endpoint | undefined;
  process(): RunningEtcd | undefined;
  handover: OwnHandover;
  /** Returns why the member does not run, if the agent knows. */
  reason(): Reason | undefined;
  /** Reads the member's status now, so that the next report carries it. */
  probeStatus(): Promise<void>;
  /** Returns for how long each voter, this member included, has answered on its peer port. */
  votersAnsweringMs(): number[];
  /** Whether the assignment asks for a different launch from the one that etcd was last started with. */
  needsRestart(): boolean;
  /** Whether etcd runs with TLS files, a key or a scheme that the assignment has made obsolete. */
  needsReload(): boolean;
  /** Returns why a restart now would not give etcd the TLS files and the key that the assignment asks for. */
  checkTlsFiles(): Reason | undefined;
  /** Fetches the TLS files that the assignment asks for, or returns why etcd could not start with them now. */
  checkCertificates(): Promise<Reason | undefined>;
  /** Returns why etcd could not start with the assignment's version and ports. A reason fails that launch. */
  checkLaunch(): Promise<Reason | undefined>;
  /** Returns why the running etcd would not come back if it were stopped now. */
  checkRestart(): Promise<Reason | undefined>;
  /** Returns why the disk has no room to defragment a database of this size. */
  checkDefrag(status: EtcdStatus): Promise<Reason | undefined>;
  /**
   * Returns the index of the last entry since the member's raft snapshot that this version of etcd could not replay.
   */
  unreplayableEntry(version: string): Promise<number | undefined>;
  /** Compares the data of the voters. `failure` says why that could not be done. */
  compareData(): Promise<{ allAgree: boolean; failure: string | undefined }>;
}

/** What an agent needs in order to call etcd for a cluster. */
export interface CallContext {
  assignment: JoinedAssignment;
  etcd: Etcd;
  clock: Clock;
  /** Whether the call is still wanted. Check this immediately before anything that cannot be undone. */
  stillOpen(): boolean;
  /** Tells the proxies of a move of leadership. Without it, they are not told. */
  leaderNotice?: LeaderNotice;
}

/** Everything that one attempt at a step is given. */
export interface StepContext extends CallContext {
  own: OwnMember;
  signal: AbortSignal;
  /** Values that earlier attempts at this step have stored. They are lost if the agent restarts. */
  notes: Map<string, number>;
  /**
   * Reports that the step no longer waits for anything. Call it before work that takes long and cannot be cancelled.
   */
  onBegun(): void;
}

/** Makes one attempt at a step. It may follow any number of earlier attempts, by this agent or by another. */
export type Execute<Kind extends Action['kind']> = (
  action: ActionOf<Kind>,
  context: StepContext,
) => Promise<Attempt>;
