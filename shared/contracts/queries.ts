import * as z from 'zod';
import { Condition } from './conditions.ts';
import type { Refusal } from './errors.ts';
import { LIMITS } from './limits.ts';
import type { LoggedEvent } from './log.ts';
import { Count, StoredName } from './names.ts';
import { ClusterView, type HostView } from './views.ts';

const DAY_MS = 24 * 60 * 60 * 1000;
const TimeoutMs = Count.max(DAY_MS);

export const ViewQuery = z.strictObject({
  /** Holds the answer until the projector has read the log this far. */
  minSeq: Count.optional(),
  /** The `digest` of an earlier answer. This answer is held until it would differ, or until `timeoutMs` has passed. */
  unlike: z.string().max(64).optional(),
  timeoutMs: TimeoutMs.default(10_000),
});
export type ViewQuery = z.infer<typeof ViewQuery>;

/** Without `limit`, the answer is the whole list after `after`, provided that it fits in one message. */
export const ListQuery = ViewQuery.extend({
  /** The page begins after this name. Pass the `next` of the previous page. */
  after: StoredName.optional(),
  /** The most views to return. A page of large views holds fewer. */
  limit: Count.min(1).max(LIMITS.pageViews).optional(),
});
export type ListQuery = z.infer<typeof ListQuery>;

const NO_MOMENT = 'expected a sequence of the log, or a time with its zone such as 2026-03-01T14:05:00Z';

/** A point in the past: a sequence number of the log, or a time. */
export const At = z.union(
  [z.int(NO_MOMENT).min(0, NO_MOMENT), z.iso.datetime({ offset: true, error: NO_MOMENT })],
  NO_MOMENT,
);
export type At = z.infer<typeof At>;

export const ClusterQuery = ViewQuery.extend({
  /** Answers with the cluster as it was at this point. */
  at: At.optional(),
});
export type ClusterQuery = z.infer<typeof ClusterQuery>;

/**
 * A cluster as the log alone shows it. The log holds no observations, so each member's `health` is `unknown`,
 * `leader` and `failureTolerance` are null, and `waitingFor` and `warnings` are empty.
 */
export const PastClusterView = ClusterView.extend({
  past: z.object({
    /** The cluster's last event up to the point that was asked for. */
    seq: Count,
    at: z.string(),
    /** When `health` and `summary` were logged. Null if no health had been logged yet. */
    verdictAt: z.string().nullable(),
  }),
});
export type PastClusterView = z.infer<typeof PastClusterView>;

export const WaitQuery = z.strictObject({
  for: z.array(Condition).min(1, 'name at least one condition').max(LIMITS.conditions),
  minSeq: Count.optional(),
  timeoutMs: TimeoutMs.default(60_000),
});
export type WaitQuery = z.infer<typeof WaitQuery>;

export const EventsQuery = z.strictObject({
  /** The page begins after this sequence. */
  after: Count.default(0),
  limit: Count.min(1).max(LIMITS.pageEvents).default(100),
  /** Holds the answer for this long while there is no event to return. */
  timeoutMs: TimeoutMs.default(0),
});

/** The fields of an {@link EventPage} that are the same in every release. */
export const EventPageShape = z.object({
  events: z.array(z.looseObject({ seq: Count, id: z.string(), at: z.string(), type: z.string() })),
  next: Count.nullable(),
  seq: Count,
});

export interface EventPage {
  events: LoggedEvent[];
  /** The `after` of the next page, or its `before` when paging backwards. Null on the last page. */
  next: number | null;
  /** The end of the log when the page was read. A stream that starts after it misses nothing. */
  seq: number;
}

/** One message of the stream of views. */
export interface FleetUpdate {
  /** The time on the server's clock. */
  now: string;
  seq: number;
  /** False while the projector cannot read the log. It then sends no views, and the earlier ones are stale. */
  current: boolean;
  /** True if this message holds all views. Otherwise it holds only those that have changed. */
  full: boolean;
  clusters: ClusterView[];
  hosts: HostView[];
  gone: { clusters: string[]; hosts: string[] };
}

export type Answer<T = unknown> = { ok: true; data: T } | Refusal;
