import type { Assignment, JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Observation } from '../../../shared/contracts/report.ts';
import type { RestoreTool, Seed } from '../../../shared/contracts/snapshots.ts';

export type Position = NonNullable<Observation['position']>;

/** The assignment of a founder that starts from a snapshot, and so never on an empty folder. */
export type Seeded = JoinedAssignment & { bootstrap: { seed: Seed } };

export const isSeeded = (assignment: Assignment): assignment is Seeded =>
  assignment.identity?.founder === true && assignment.bootstrap?.seed !== undefined;

/** What a host does to turn a snapshot into a member's data, and back. A simulator supplies its own. */
export interface Restorer {
  /** The host's restore tools. It may run them, so nothing urgent should wait for it. */
  tools(): Promise<RestoreTool[]>;

  /** Why the seed is not worth fetching yet: no tool that will do, or no room. */
  obstacle(assignment: Seeded): Promise<Reason | undefined>;
  /**
   * Makes the member's data folder from the bytes of its seed, whole or not at all, so it can follow any other
   * attempt. `snapshot` must throw unless they are the verified ones. It has stopped writing by the time it settles.
   */
  restore(assignment: Seeded, snapshot: AsyncIterable<Uint8Array>, signal: AbortSignal): Promise<void>;

  /**
   * A snapshot, as etcd streams it, of all that a stopped member has on disk. The member's data stays as it is. The first
   * chunk can take minutes. It fails with a `QuorateError`, and cleans up when it ends, is left or is aborted.
   */
  salvage(assignment: Assignment, signal: AbortSignal): AsyncIterable<Uint8Array>;
  /** The last entry of the member's raft log on disk. Undefined if there is no log of this member that can be read. */
  position(assignment: Assignment): Promise<Position | undefined>;
}
