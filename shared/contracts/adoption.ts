import { z } from 'zod';
import { Id } from './names.ts';
import { Tuning } from './rollout.ts';

/** What an assignment carries only so that `adopt` can recover it from the hosts. Agents store it and do not read it. */
export const AdoptionNotes = z.object({
  paused: z.boolean(),
  /** The cluster's own settings and version, where the assignment's `spec` has others from a rollout. */
  tuning: Tuning.optional(),
  /** What the member goes back to if it fails on its launch. */
  fallback: Tuning.optional(),
  /** The member that a recovery has stopped. Its entry among the peers makes it look drained. */
  survivor: Id.optional(),
});
export type AdoptionNotes = z.infer<typeof AdoptionNotes>;
