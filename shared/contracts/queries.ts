import { z } from 'zod';
import { Condition } from './conditions.ts';
import type { Refusal } from './errors.ts';
import { LIMITS } from './limits.ts';
import type { LoggedEvent } from './log.ts';
import { Count, StoredName } from './names.ts';
import { ClusterView, type HostView } from './views.ts';

const DAY_MS = 24 * 60 * 60 * 1000;
const TimeoutMs = Count.max(DAY_MS);

export const ViewQuery = z.strictObject({
  /** Hold the answer until the projector has read the log this far. */
  minSeq: Count.optional(),
  /** The `digest` of an earlier answer: hold this one until it would differ, or `timeoutMs` has passed. */
  unlike: z.string().max(64).optional(),
  timeoutMs: TimeoutMs.default(10_000),
});
export type ViewQuery = z.infer<typeof ViewQuery>;

/** Without `limit`, the answer is the whole list from `after` on, if one message can carry that. */
export const ListQuery = ViewQuery.extend({
  /** Begin after this name: the `next` of the page before. */
  after: StoredName.optional(),
  /** At most this many views. A page of large views holds fewer. */
  limit: Count.min(1).max(LIMITS.pageViews).optional(),
});
export type ListQuery = z.infer<typeof ListQuery>;

const NO_MOMENT = 'expected a sequence of the log, or a time with its zone such as 2026-03-01T14:05:00Z';

/** A point in the past: a sequence of the log, or a time. */
export const At = z.union(
  [z.int(NO_MOMENT).min(0, NO_MOMENT), z.iso.datetime({ offset: true, error: NO_MOMENT })],
  NO_MOMENT,
);
export type At = z.infer<typeof At>;

export const ClusterQuery = ViewQuery.extend({
  /** Answer with the cluster as it was then. */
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
    /** When `health` and `summary` were logged. Null if no verdict had been yet. */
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

export interface EventPage {
  events: LoggedEvent[];
  /** The `after`, or going backwards the `before`, of the next page. Null if there is none. */
  next: number | null;
  /** Where the log ended. A stream that starts after it misses nothing. */
  seq: number;
}

/** One message of the stream of views. */
export interface FleetUpdate {
  /** On the server's clock. */
  now: string;
  seq: number;
  /** False while the projector cannot read the log. It then sends no views, and those it has sent are stale. */
  current: boolean;
  /** These are all the views that there are. Otherwise they are those that have changed. */
  full: boolean;
  clusters: ClusterView[];
  hosts: HostView[];
  gone: { clusters: string[]; hosts: string[] };
}

export type Answer<T = unknown> = { ok: true; data: T } | Refusal;
