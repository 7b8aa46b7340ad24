import { BusError } from '../../../shared/bus/bus.ts';
import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import type { Snapshot } from '../../../shared/contracts/snapshots.ts';
import type { Log } from '../../../shared/runtime/runtime.ts';

/** What is said of a snapshot, as opposed to what is measured. */
export type Label = Omit<Snapshot, 'bytes' | 'sha256'>;

export interface Priority {
  /** A cluster's service or its data depends on this snapshot, so it may use most of the room that others leave free. */
  urgent?: boolean;
}

/** A snapshot on its way into the store. Nobody sees it before it is committed. */
export interface Draft {
  /** One at a time. */
  append(chunk: Uint8Array): Promise<void>;
  /** Verifies it and makes it last. If a snapshot has that id already, that one stays and is the result. */
  commit(label: (sha256: string) => Label): Promise<Snapshot>;
  /** Does nothing after a commit. It never throws. */
  discard(): Promise<void>;
}

/** The operator's program, which is to succeed once on each snapshot. */
export interface Hook {
  /** The ids of those on which it has yet to. */
  owed(cluster: string): Promise<string[]>;
  run(cluster: string, snapshot: Snapshot, signal: AbortSignal): Promise<void>;
}

/** Where snapshots are kept, which several servers may share. Every failure is a `QuorateError`. */
export interface SnapshotStore {
  /** The same for all that share it. */
  identity(): Promise<string>;
  /** In any order. */
  list(cluster: string): Promise<Snapshot[]>;
  find(cluster: string, id: string): Promise<Snapshot | undefined>;
  /** Fewer than `length` bytes only at the end. Undefined if there is no such snapshot. */
  read(cluster: string, id: string, offset: number, length: number): Promise<Uint8Array | undefined>;
  /** Refuses unless there is room for about `bytes`. */
  checkRoom(bytes: number, priority?: Priority): Promise<void>;
  /** Checks the room as well. `what` names the content in a complaint. */
  begin(cluster: string, bytes: number, what: string, priority?: Priority): Promise<Draft>;
  /** Exempts a snapshot from {@link remove} for good, also from one that is under way. False if it is gone already. */
  hold(cluster: string, id: string): Promise<boolean>;
  /** Deletes a snapshot, unless it is held. */
  remove(cluster: string, id: string): Promise<void>;
  /** The description of a snapshot, which outlasts its removal by some minutes. */
  recall(cluster: string, id: string): Promise<Snapshot | undefined>;
  /** Deletes what a server that was killed has left half written, and the descriptions of removed snapshots. */
  tidy(): Promise<void>;
  readonly hook?: Hook | undefined;
}

/** Why work on a snapshot has failed. Even a bug is only this snapshot's failure, and leaves the controller running. */
export function reasonOf(error: unknown, log: Log): Reason {
  if (error instanceof QuorateError) return error.toJSON();
  if (error instanceof BusError)
    return { code: 'log-unavailable', message: error.message, hint: 'Ask again.' };
  log.error({ err: error }, 'the keeper of snapshots met a bug');
  return {
    code: 'internal',
    message: 'the server failed on a snapshot',
    hint: 'Its log has the details. Please report this.',
  };
}
