import * as z from 'zod';
import { Reason } from './errors.ts';
import { Count, Id, StoredName, Timestamp } from './names.ts';

const HOUR_MS = 60 * 60 * 1000;

export const SnapshotCause = z.enum([
  'schedule',
  'manual',
  'upgrade',
  'recover',
  'upload',
  'repair',
  'import',
  'point',
]);
export type SnapshotCause = z.infer<typeof SnapshotCause>;

/** etcd's hash of the keys and their history up to `revision`. Two are comparable only if both revisions are the same. */
export const KeysHash = z.object({ revision: Count, compactRevision: z.int(), hash: z.string().max(16) });
export type KeysHash = z.infer<typeof KeysHash>;

/** The outcome of restoring a snapshot into a scratch etcd. The snapshot is *proven* if there is no `failure`. */
export const Verification = z.object({
  at: Timestamp,
  host: StoredName,
  /** The version, the revision and the hash of the scratch etcd, if it started. */
  etcdVersion: z.string().optional(),
  revision: Count.optional(),
  hash: z.string().optional(),
  /** Whether `hash` could be compared with that of the member that gave the snapshot. */
  compared: z.boolean().optional(),
  failure: Reason.optional(),
});
export type Verification = z.infer<typeof Verification>;

/** A stored snapshot. Its SHA-256 was checked when it arrived. */
export const Snapshot = z.object({
  id: Id,
  cause: SnapshotCause,
  /** The time on the server's clock, which may have been wrong. It orders only snapshots that have no `serial`. */
  takenAt: Timestamp,
  /** A later snapshot under the same cluster name has a higher serial. Release 0.1.0 stored none. */
  serial: Count.optional(),
  /** The day under which retention counts a scheduled snapshot. A jump of the clock does not begin a new day. */
  day: z.int().optional(),
  bytes: Count,
  /** The hash of the whole file, in hex. */
  sha256: z.string(),
  /** The minor version of etcd that the file declares, such as `3.6`. Release 0.1.0 stored none. */
  dataVersion: z.string().optional(),
  /** This and the following fields are absent for an uploaded file. */
  incarnation: Id.optional(),
  host: StoredName.optional(),
  etcdVersion: z.string().optional(),
  /** The snapshot holds at least this revision. */
  revision: Count.optional(),
  /** The exact revision, as read from the file. Only a snapshot that has it can be the base of saved changes. */
  lastRevision: Count.optional(),
  /** The member's hash and the revision of its users and roles, just before it gave the snapshot. */
  hashed: KeysHash.optional(),
  authRevision: Count.optional(),
  /** With the cause `point`: the cluster and the base snapshot that it was made from. */
  point: z.object({ cluster: StoredName, base: Id }).optional(),
  /** The latest test restore. */
  verification: Verification.optional(),
  /** The snapshot is on a server's disk, and has yet to reach the bucket. */
  pending: z.literal(true).optional(),
});
export type Snapshot = z.infer<typeof Snapshot>;

export const isProven = ({ verification }: Snapshot): boolean =>
  verification !== undefined && verification.failure === undefined;

/** The newest snapshot of a cluster's current incarnation that has been proven to restore. */
export const ProvenSnapshot = z.object({ id: Id, takenAt: Timestamp, verifiedAt: Timestamp });

/** `starting` lasts until there is a base snapshot and a member gives its changes. */
export const ChangesState = z.enum(['off', 'starting', 'saving', 'interrupted']);
export type ChangesState = z.infer<typeof ChangesState>;

/** When scheduled snapshots are taken, and how many are kept. If `everyMs` is 0, none is taken. */
export const Schedule = z.object({ everyMs: Count, keep: Count, keepDaily: Count });
export type Schedule = z.infer<typeof Schedule>;

export const DEFAULT_SCHEDULE: Schedule = { everyMs: HOUR_MS, keep: 24, keepDaily: 7 };

/** The parts of a schedule that a command changes. */
export const ScheduleChange = z.strictObject({
  everyMs: Count.max(366 * 24 * HOUR_MS, 'snapshots can be a year apart at most')
    .refine((ms) => ms === 0 || ms >= 1000, 'snapshots must be at least 1 s apart')
    .optional(),
  keep: z.int().min(1, 'at least one snapshot is kept').max(1000).optional(),
  keepDaily: Count.max(1000).optional(),
});
export type ScheduleChange = z.infer<typeof ScheduleChange>;

/** A snapshot that an operation waits for. Scheduled snapshots have no order, so that an idle fleet appends nothing. */
export const SnapshotOrder = z.object({
  id: Id,
  cause: SnapshotCause,
  /** The snapshot is to be made from this stopped member's data, since no quorum is left to serve one. */
  salvage: z.object({ member: Id, host: StoredName }).optional(),
});
export type SnapshotOrder = z.infer<typeof SnapshotOrder>;

/** An etcdutl or etcdctl that can restore a snapshot. With `bumps` it can raise the revision and mark it compacted. */
export const RestoreTool = z.object({ version: z.string(), bumps: z.boolean() });
export type RestoreTool = z.infer<typeof RestoreTool>;

/** The snapshot that a cluster's founders start from, instead of an empty folder. */
export const Seed = z.object({
  snapshot: Snapshot,
  /** How far the revision is raised and marked as compacted. With 0, it stays as it is in the snapshot. */
  bump: Count,
});
export type Seed = z.infer<typeof Seed>;

/** What a scheduler publishes about one cluster's snapshots. Like a report, it is never stored. */
export const SnapshotStatus = z.object({
  v: z.literal(1),
  cluster: StoredName,
  count: Count,
  /** The newest snapshot that was taken from the cluster. */
  latest: Snapshot.optional(),
  /** The age of `latest`. It is absent if only the snapshot's date could give it, and that date is in the future. */
  ageMs: Count.optional(),
  /** Whether a scheduled snapshot is late enough for a warning. */
  overdue: z.boolean().optional(),
  proven: ProvenSnapshot.optional(),
  changes: ChangesState.optional(),
  /** The stored snapshots that fill open orders. */
  filled: z.array(Snapshot),
  /** `progress` describes the snapshot that is being taken, and `trouble` says why the last attempt failed. */
  progress: Reason.optional(),
  trouble: Reason.optional(),
  /** Problems that do not stop snapshots from being taken, such as a failing hook. */
  warnings: z.array(Reason).optional(),
});
export type SnapshotStatus = z.infer<typeof SnapshotStatus>;

/** A scheduler's heartbeat. `shelves` holds the snapshot statuses that have changed or are due to be resent. */
export const SchedulerHeartbeat = z.object({
  v: z.literal(1),
  /** The scheduler's id, which is new each time a controller starts. */
  keeper: Id,
  /** Counts this scheduler's heartbeats, so that a late one cannot overwrite a newer one. */
  number: Count,
  /** The id of the store, which is the same for all schedulers that share it. Absent while the store is unusable. */
  store: Id.optional(),
  /** The scheduler is stopping, so the others can take over at once. */
  leaving: z.boolean().default(false),
  shelves: z.array(SnapshotStatus),
});
export type SchedulerHeartbeat = z.infer<typeof SchedulerHeartbeat>;

export const unknownSnapshot = (cluster: string, id: string | undefined): Reason => ({
  code: 'unknown-snapshot',
  message:
    id === undefined ? `no snapshot of ${cluster} is stored` : `${cluster} has no stored snapshot ${id}`,
  hint: `See what there is with "quorate snapshot list ${cluster}". Several servers must share one --snapshot-store or --snapshot-dir.`,
});
