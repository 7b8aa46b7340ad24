import type { Assignment, JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Observation } from '../../../shared/contracts/report.ts';
import type { RestoreTool, Seed } from '../../../shared/contracts/snapshots.ts';
import type { ScratchRequest, ScratchResult } from '../../../shared/contracts/transfer.ts';

export type Position = NonNullable<Observation['position']>;

/** The assignment of a founder that starts from a snapshot, and so never on an empty folder. */
export type Seeded = JoinedAssignment & { bootstrap: { seed: Seed } };

export const isSeeded = (assignment: Assignment): assignment is Seeded =>
  assignment.identity?.founder === true && assignment.bootstrap?.seed !== undefined;

/** Turns a snapshot into a member's data, and back. The simulator has its own implementation. */
export interface Restorer {
  /** Lists the host's restore tools. It may run them, so nothing urgent should wait for it. */
  tools(): Promise<RestoreTool[]>;

  /** Returns why the snapshot should not be downloaded yet: there is no suitable tool, or no room. */
  checkRestore(assignment: Seeded): Promise<Reason | undefined>;
  /**
   * Creates the member's data folder from a snapshot atomically, so it is safe after any earlier attempt. `snapshot`
   * must throw if its bytes fail verification. Nothing is written after the promise settles.
   */
  restore(assignment: Seeded, snapshot: AsyncIterable<Uint8Array>, signal: AbortSignal): Promise<void>;
  /** Restores a snapshot into a scratch etcd, and deletes that again. It fails with a `QuorateError`. */
  verify(
    request: ScratchRequest,
    snapshot: AsyncIterable<Uint8Array>,
    signal: AbortSignal,
  ): Promise<ScratchResult>;

  /**
   * Streams a snapshot, in etcd's format, of everything that a stopped member has on disk, and leaves that unchanged.
   * The first chunk can take minutes. It fails with a `QuorateError`, and cleans up however the iteration ends.
   */
  salvage(assignment: Assignment, signal: AbortSignal): AsyncIterable<Uint8Array>;
  /** Returns the last entry of the member's raft log on disk, or undefined if it has no readable log. */
  position(assignment: Assignment): Promise<Position | undefined>;
}
