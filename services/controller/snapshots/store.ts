import { BusError } from '../../../shared/bus/bus.ts';
import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import type { Snapshot } from '../../../shared/contracts/snapshots.ts';
import type { Log } from '../../../shared/runtime/runtime.ts';

/** The fields of a snapshot that the caller supplies. The store measures the rest. */
export type Label = Omit<Snapshot, 'bytes' | 'sha256'>;

export interface Priority {
  /** A cluster's availability or data depends on this snapshot, so it may use most of the reserved disk space. */
  urgent?: boolean;
}

/** A snapshot that is being written to the store. It is invisible until it is committed. */
export interface Draft {
  /** Calls must not overlap. */
  append(chunk: Uint8Array): Promise<void>;
  /** Verifies the snapshot and makes it durable. If one with that id exists already, it is kept and returned. */
  commit(label: (sha256: string) => Label): Promise<Snapshot>;
  /** Deletes the draft, unless it has been committed. It never throws. */
  discard(): Promise<void>;
}

/** The operator's program, which must succeed once on each snapshot. */
export interface Hook {
  /** Returns the ids of the snapshots on which it has not yet succeeded. */
  pending(cluster: string): Promise<string[]>;
  run(cluster: string, snapshot: Snapshot, signal: AbortSignal): Promise<void>;
}

/** Where snapshots are kept, which several servers may share. Every failure is a `QuorateError`. */
export interface SnapshotStore {
  /** Returns an id that is the same for all servers that share this store. */
  identity(): Promise<string>;
  /** Returns a cluster's snapshots in any order. */
  list(cluster: string): Promise<Snapshot[]>;
  find(cluster: string, id: string): Promise<Snapshot | undefined>;
  /** Returns fewer than `length` bytes only at the end of the file, and undefined if there is no such snapshot. */
  read(cluster: string, id: string, offset: number, length: number): Promise<Uint8Array | undefined>;
  /** Throws unless there is room for about `bytes`. */
  checkRoom(bytes: number, priority?: Priority): Promise<void>;
  /** Checks the room and opens a draft. `what` names the content in error messages. */
  begin(cluster: string, bytes: number, what: string, priority?: Priority): Promise<Draft>;
  /** Protects a snapshot for good from {@link remove}, even from a call under way. Returns false if it is gone. */
  hold(cluster: string, id: string): Promise<boolean>;
  /** Deletes a snapshot, unless it is held. */
  remove(cluster: string, id: string): Promise<void>;
  /** Returns a snapshot's description, which is kept for some minutes after the snapshot is removed. */
  findEvenIfRemoved(cluster: string, id: string): Promise<Snapshot | undefined>;
  /** Deletes the drafts that a killed server left behind, and the descriptions of removed snapshots. */
  tidy(): Promise<void>;
  readonly hook?: Hook | undefined;
}

/** Turns an error into a reason. Even a bug fails only this snapshot, and leaves the controller running. */
export function toReason(error: unknown, log: Log): Reason {
  if (error instanceof QuorateError) return error.toJSON();
  if (error instanceof BusError)
    return { code: 'log-unavailable', message: error.message, hint: 'Ask again.' };
  log.error({ err: error }, 'the snapshot scheduler met a bug');
  return {
    code: 'internal',
    message: 'the server failed on a snapshot',
    hint: 'Its log has the details. Please report this.',
  };
}
