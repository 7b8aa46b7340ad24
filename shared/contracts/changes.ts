// The changes that are saved between snapshots, and the points in time that they let a cluster go back to.

import * as z from 'zod';
import { Count, Id, Timestamp } from './names.ts';

export const CHANGES = {
  /** An agent hands over changes at most this often. The rest of the 5 seconds that may be lost is for storing them. */
  batchMs: 2000,
  /** A batch of this size is handed over at once. An agent holds at most two of them for a cluster. */
  batchBytes: 4 * 1024 ** 2,
  /** How long an agent holds a request while nothing changes. */
  idleMs: 10_000,
  /**
   * A watch that is further behind than this is given up for a new base. etcd rereads a watch's whole backlog for each
   * thousand revisions that it sends, and holds up writes while it does.
   */
  backlogRevisions: 50_000,
  /** How often an agent looks whether users or roles have changed. */
  authCheckMs: 30_000,
} as const;

/** The revisions from `first` to `last`. */
export interface Span {
  first: number;
  last: number;
}

/** A stored file with every change of some revisions. */
export interface Segment extends Span {
  incarnation: string;
  /** The time on the server's clock at which the agent handed it over. */
  savedAtMs: number;
  bytes: number;
}

const Moment = z.object({ revision: Count, at: Timestamp });

/** Every revision from `from` to `to` can be restored. */
export const RestorableRange = z.object({ incarnation: Id, from: Moment, to: Moment });
export type RestorableRange = z.infer<typeof RestorableRange>;

/** The fields by which a request names a point in time. */
export const pointFields = {
  toRevision: z.union([z.int().min(1), z.literal('latest')]).optional(),
  toTime: z.iso.datetime({ offset: true }).optional(),
};

export type Point = z.infer<z.ZodObject<typeof pointFields>>;

export const namesPoint = ({ toRevision, toTime }: Point): boolean => (toRevision ?? toTime) !== undefined;

export const namesOnePointAtMost = ({ toRevision, toTime }: Point): boolean =>
  toRevision === undefined || toTime === undefined;
export const ONE_POINT = { path: ['toTime'], error: 'give a revision or a time, but not both' };

/** What a server asks of an agent. A feed is one watch, and its id is new after every failure. */
export const FeedRequest = z.discriminatedUnion('do', [
  /** Acknowledges the changes up to `after`, and waits for more. Without `after`, the feed starts at the present. */
  z.object({ do: z.literal('next'), feed: Id, member: Id, after: Count.optional() }),
  z.object({ do: z.literal('read'), feed: Id, chunk: Count }),
  z.object({ do: z.literal('close'), feed: Id }),
  /** Asks for a revision that includes every write that has been acknowledged. */
  z.object({ do: z.literal('revision'), member: Id }),
]);
export type FeedRequest = z.infer<typeof FeedRequest>;

/** Describes the batch that can now be read. It holds the revisions after `after` up to `last`, which may be none. */
export const FeedBatch = z.object({
  ok: z.literal(true),
  after: Count,
  last: Count,
  bytes: Count,
  authRevision: Count.optional(),
});
export type FeedBatch = z.infer<typeof FeedBatch>;

export const FeedRevision = z.object({ ok: z.literal(true), revision: Count });
