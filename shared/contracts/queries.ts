import { z } from 'zod';
import { Condition } from './conditions.ts';
import { LIMITS } from './limits.ts';
import { Count } from './names.ts';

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

export const WaitQuery = z.strictObject({
  for: z.array(Condition).min(1, 'name at least one condition').max(LIMITS.conditions),
  minSeq: Count.optional(),
  timeoutMs: TimeoutMs.default(60_000),
});
export type WaitQuery = z.infer<typeof WaitQuery>;
