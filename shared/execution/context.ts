import type { JoinedAssignment } from '../contracts/assignment.ts';
import type { Reason } from '../contracts/errors.ts';
import type { EtcdStatus } from '../contracts/report.ts';
import type { Action } from '../contracts/steps.ts';
import type { Endpoint, Etcd } from '../etcd/client.ts';
import type { ActionOf } from '../operations/step-definition.ts';
import type { Clock } from '../runtime/clock.ts';

/** How one attempt at a step has ended. `again` means that something was sent or has changed, and the next look will tell. */
export type Attempt =
  { state: 'done' | 'again' } | { state: 'waiting' | 'outage' | 'blocked'; reason: Reason };

/** The etcd process that a member's agent runs. */
export interface RunningEtcd {
  /** It is empty if neither the agent nor etcd has said. */
  version(): string;
  /** Stops the process if `stillSafe` holds by then. The agent then starts etcd as the assignment says. */
  restart(stillSafe: () => boolean): Promise<void>;
}

/** What the executing agent offers a step of its own member and host. */
export interface OwnMember {
  /** Where the member answers, once its etcd has started. */
  endpoint(): Endpoint | undefined;
  process(): RunningEtcd | undefined;
  /** Why the member does not run, if the agent knows. */
  reason(): Reason | undefined;
  /** Reads the member's status now, so that the next report carries it. */
  probeStatus(): Promise<void>;
  /** Whether the assignment asks for another launch than the one under which etcd was last started. */
  needsRestart(): boolean;
  /** Why etcd could not start with the assignment's version and ports. A reason fails that launch. */
  checkLaunch(): Promise<Reason | undefined>;
  /** Why the running etcd would not come back if it were stopped now. */
  checkRestart(): Promise<Reason | undefined>;
  /** Why the disk has no room to defragment a database of this size. */
  checkDefrag(status: EtcdStatus): Promise<Reason | undefined>;
  /** The index of the last entry since the member's raft snapshot that this version of etcd could not replay, if any. */
  unreplayableEntry(version: string): Promise<number | undefined>;
  /** Compares the data of the voters. `failure` says why that could not be done. */
  compareData(): Promise<{ allAgree: boolean; failure: string | undefined }>;
}

/** What it takes to call etcd for a cluster. */
export interface CallContext {
  assignment: JoinedAssignment;
  etcd: Etcd;
  clock: Clock;
  /** Whether the call is still wanted. Ask this last of all before anything that cannot be taken back. */
  stillOpen(): boolean;
}

/** All that one attempt at a step is given. */
export interface StepContext extends CallContext {
  own: OwnMember;
  signal: AbortSignal;
  /** What earlier attempts at this step have noted. It is lost if the agent restarts. */
  notes: Map<string, number>;
  /** Reports that the step waits for nothing any more. Call it before work that takes long and cannot be called off. */
  onBegun(): void;
}

/** Makes one attempt at a step. It may follow any number of earlier attempts, by this agent or by another. */
export type Execute<Kind extends Action['kind']> = (
  action: ActionOf<Kind>,
  context: StepContext,
) => Promise<Attempt>;
