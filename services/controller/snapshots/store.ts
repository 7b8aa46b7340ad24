import { BusError } from '../../../shared/bus/bus.ts';
import type { Segment } from '../../../shared/contracts/changes.ts';
import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import type { Snapshot, Verification } from '../../../shared/contracts/snapshots.ts';
import type { ReadChanges } from '../../../shared/etcd/storage/replay.ts';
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

export interface ListOptions {
  mayBeStale?: boolean;
  complete?: boolean;
}

export interface ChangesFrom {
  incarnation: string;
  revision: number;
}

/** Where the changes between snapshots are kept. */
export interface ChangeStore {
  /**
   * Returns a cluster's segments in any order. `from` keeps to those of one incarnation that end at a revision or later,
   * and `localOnly` to those in the server's own folder.
   */
  list(cluster: string, options?: { from?: ChangesFrom; localOnly?: boolean }): Promise<Segment[]>;
  /** Makes a segment durable, unless that would leave less room than `spareBytes`. */
  put(cluster: string, segment: Segment, content: Uint8Array, spareBytes: number): Promise<void>;
  read(cluster: string, segment: Segment): Promise<Uint8Array | undefined>;
  remove(cluster: string, segments: Segment[]): Promise<void>;
}

/** A base snapshot, and the changes that lead from it to `revision`. */
export interface Replay {
  base: Snapshot;
  changes: ReadChanges;
  changedBytes: number;
  revision: number;
  signal: AbortSignal;
  /** Is called if keys are attached to leases whose time was not saved. */
  onUnknownLeases(count: number): void;
}

/** The snapshots in servers' own folders. `list` gives only those that have yet to reach the bucket. */
export type FolderAccess = Pick<SnapshotStore, 'list' | 'hold' | 'read'>;

/** The part of a store that sends snapshots on to a bucket. */
export interface Remote {
  /** This server's folder, for the other servers. */
  readonly own: FolderAccess;
  /** Returns why the bucket cannot be used for a cluster. Lists may be incomplete while there is a reason. */
  outage(cluster: string): Reason | undefined;
  /** Returns that, and whatever else is wrong with the cluster's backups in the bucket. */
  warnings(cluster: string): Reason[];
  /** Sends what is stored, until the server stops. */
  run(others: FolderAccess, onSent: (cluster: string) => void): Promise<void>;
}

/** Where snapshots are kept, which several servers may share. Every failure is a `QuorateError`. */
export interface SnapshotStore {
  /** Returns an id that is the same for all servers that share this store. */
  identity(): Promise<string>;
  /**
   * Returns a cluster's snapshots in any order. It does without a bucket that is away or slow, unless the list must be
   * `complete`. With `mayBeStale`, it may lack another server's changes.
   */
  list(cluster: string, options?: ListOptions): Promise<Snapshot[]>;
  find(cluster: string, id: string): Promise<Snapshot | undefined>;
  /** Returns fewer than `length` bytes only at the end of the file, and undefined if there is no such snapshot. */
  read(cluster: string, id: string, offset: number, length: number): Promise<Uint8Array | undefined>;
  /** Yields the copy that a restore after a disaster would depend on, and no cached one. */
  stream(cluster: string, snapshot: Snapshot): AsyncIterable<Uint8Array>;
  /** Yields the snapshot that results from a replay. It throws if the base is damaged. */
  replay(cluster: string, replay: Replay): AsyncIterable<Uint8Array>;
  /** Records a test restore, which `list` gives with the snapshot from then on. */
  recordVerification(cluster: string, id: string, verification: Verification): Promise<void>;
  /** Throws unless there is room for about `bytes`. */
  checkRoom(bytes: number, priority?: Priority): Promise<void>;
  /** Checks the room and opens a draft. `what` names the content in error messages. */
  begin(cluster: string, bytes: number, what: string, priority?: Priority): Promise<Draft>;
  /** Protects a snapshot for good from {@link remove}, even from a call under way. Returns false if it is gone. */
  hold(cluster: string, id: string): Promise<boolean>;
  /** Deletes a snapshot, unless it is held. */
  remove(cluster: string, id: string, options?: { evenIfHeld?: boolean }): Promise<void>;
  /** Returns a snapshot's description, which is kept for some minutes after the snapshot is removed. */
  findEvenIfRemoved(cluster: string, id: string): Promise<Snapshot | undefined>;
  /** Deletes the drafts that a killed server left behind, and the descriptions of removed snapshots. */
  tidy(): Promise<void>;
  readonly changes: ChangeStore;
  readonly hook?: Hook | undefined;
  readonly remote?: Remote;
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
