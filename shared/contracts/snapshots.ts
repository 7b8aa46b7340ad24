import { z } from 'zod';
import { Reason } from './errors.ts';
import { Count, Id, StoredName, Timestamp } from './names.ts';

const HOUR_MS = 60 * 60 * 1000;

export const SnapshotCause = z.enum(['schedule', 'manual', 'upgrade', 'recover', 'upload', 'repair']);
export type SnapshotCause = z.infer<typeof SnapshotCause>;

/** A snapshot that is stored and has been verified. */
export const Snapshot = z.object({
  id: Id,
  cause: SnapshotCause,
  /** What the server's clock said, which may have been wrong. Nothing is ordered by it if there is a `serial`. */
  takenAt: Timestamp,
  /** A later snapshot under the same cluster name has a higher one. The first release stored none. */
  serial: Count.optional(),
  /** The day that retention counts a scheduled snapshot under. A step of the clock begins no new day. */
  day: z.int().optional(),
  bytes: Count,
  /** Of the whole file, in hex. */
  sha256: z.string(),
  /** The minor version of etcd, such as `3.6`, that the file says it is of. The first release stored none. */
  dataVersion: z.string().optional(),
  /** The rest is not known of a file that was uploaded. */
  incarnation: Id.optional(),
  host: StoredName.optional(),
  etcdVersion: z.string().optional(),
  /** It holds at least this revision. */
  revision: Count.optional(),
});
export type Snapshot = z.infer<typeof Snapshot>;

/** With `everyMs` at 0, none is taken. */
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

/** A snapshot that an operation waits for. Those of the schedule are not ordered, so that an idle fleet appends nothing. */
export const SnapshotOrder = z.object({
  id: Id,
  cause: SnapshotCause,
  /** It is to be made from this member's stopped data, since no quorum is left to serve one. */
  salvage: z.object({ member: Id, host: StoredName }).optional(),
});
export type SnapshotOrder = z.infer<typeof SnapshotOrder>;

/** An etcdutl or etcdctl that can restore a snapshot. With `bumps` it can raise the revision, and mark it as compacted. */
export const RestoreTool = z.object({ version: z.string(), bumps: z.boolean() });
export type RestoreTool = z.infer<typeof RestoreTool>;

/** What a cluster's founders start from, in place of nothing. */
export const Seed = z.object({
  snapshot: Snapshot,
  /** How far the revision is raised, and marked as compacted. With 0 it stays as it is in the snapshot. */
  bump: Count,
});
export type Seed = z.infer<typeof Seed>;

/** What a server holds of one cluster's snapshots. Like a report, it is never stored. */
export const SnapshotStatus = z.object({
  v: z.literal(1),
  cluster: StoredName,
  count: Count,
  /** The newest that was taken from the cluster. */
  latest: Snapshot.optional(),
  /** How long ago that was taken. It is absent if only the snapshot's date could tell, and that lies in the future. */
  ageMs: Count.optional(),
  /** Whether a scheduled snapshot is late enough for a warning. */
  overdue: z.boolean().optional(),
  /** Those of the open orders that are stored. */
  filled: z.array(Snapshot),
  /** How the snapshot that is being taken is going, or why the last attempt failed. */
  progress: Reason.optional(),
  trouble: Reason.optional(),
  /** What is amiss although snapshots are taken, such as a hook that fails. */
  warnings: z.array(Reason).optional(),
});
export type SnapshotStatus = z.infer<typeof SnapshotStatus>;

/** A keeper's heartbeat. It carries the shelves that have changed, and a few of the others in turn. */
export const SchedulerHeartbeat = z.object({
  v: z.literal(1),
  /** Made anew each time a controller starts. */
  keeper: Id,
  /** Counts this keeper's bulletins, so that a late one cannot undo a newer one. */
  number: Count,
  /** The same for all keepers that share their storage. Absent while it cannot be used. */
  store: Id.optional(),
  /** It is stopping, so the others need not wait for its silence. */
  leaving: z.boolean().default(false),
  shelves: z.array(SnapshotStatus),
});
export type SchedulerHeartbeat = z.infer<typeof SchedulerHeartbeat>;

export const unknownSnapshot = (cluster: string, id: string | undefined): Reason => ({
  code: 'unknown-snapshot',
  message:
    id === undefined ? `no snapshot of ${cluster} is stored` : `${cluster} has no stored snapshot ${id}`,
  hint: `See what there is with "quorate snapshot list ${cluster}". Several servers must share one --snapshot-dir.`,
});
