import * as z from 'zod';
import { Id } from './names.ts';
import { Tuning } from './rollout.ts';

/** What an assignment carries only so that `adopt` can recover it from the hosts. Agents store it but never read it. */
export const AdoptionNotes = z.object({
  paused: z.boolean(),
  /** The cluster's own settings and version, if a rollout has put others in the assignment's `spec`. */
  tuning: Tuning.optional(),
  /** The settings and version that the member reverts to if its launch fails. */
  fallback: Tuning.optional(),
  /** The member that a recovery has stopped. Its entry in `peers` would otherwise be taken for a drain. */
  survivor: Id.optional(),
});
export type AdoptionNotes = z.infer<typeof AdoptionNotes>;
