import * as z from 'zod';
import { Reason } from './errors.ts';
import { Count, Id, StoredName, Timestamp } from './names.ts';

const SHORTEST_WAIT_MS = 10_000;
const LONGEST_WAIT_MS = 30 * 24 * 60 * 60_000;

/** What Quorate does to a cluster without being asked. */
export const Policy = z.object({
  /** How long a member must be down before a spare replaces it. 0 means never. */
  replaceAfterMs: Count,
  /** Whether to defragment when much of the database is unused, and to clear a NOSPACE alarm. */
  autoDefrag: z.boolean(),
  /** Whether to move leadership off a member with a slow disk, or one that cannot reach all its peers. */
  autoMoveLeader: z.boolean(),
  /** Whether to save the changes between snapshots. */
  continuousBackup: z.boolean().default(true),
});
export type Policy = z.infer<typeof Policy>;

export const DEFAULT_POLICY: Policy = {
  replaceAfterMs: 10 * 60_000,
  autoDefrag: true,
  autoMoveLeader: true,
  continuousBackup: true,
};

/** A field that is left out keeps its value. */
export const PolicyChange = z.strictObject({
  replaceAfterMs: z
    .int()
    .max(LONGEST_WAIT_MS, 'the wait before a replacement is at most 30 days')
    .refine((ms) => ms === 0 || ms >= SHORTEST_WAIT_MS, 'the wait before a replacement is at least 10 s')
    .optional(),
  autoDefrag: z.boolean().optional(),
  autoMoveLeader: z.boolean().optional(),
  continuousBackup: z.boolean().optional(),
});
export type PolicyChange = z.infer<typeof PolicyChange>;

export const changePolicy = (policy = DEFAULT_POLICY, change: PolicyChange = {}): Policy => ({
  replaceAfterMs: change.replaceAfterMs ?? policy.replaceAfterMs,
  autoDefrag: change.autoDefrag ?? policy.autoDefrag,
  autoMoveLeader: change.autoMoveLeader ?? policy.autoMoveLeader,
  continuousBackup: change.continuousBackup ?? policy.continuousBackup,
});

/** Something that the autopilot has done, and why. */
export const AutomaticAct = z.object({
  /** `prepare-spare` comes before `replace`, and leaves etcd as it is. `call-off` ends an earlier act's operation. */
  act: z.enum(['prepare-spare', 'replace', 'defrag', 'clear-nospace', 'move-leader', 'call-off']),
  operation: Id,
  reason: Reason,
  /** The host that is replaced, or that gives up leadership. */
  host: StoredName.optional(),
  /** The host that takes its place. With `call-off`, it is given only if that host has failed. */
  to: StoredName.optional(),
  /** With `clear-nospace`: the revision up to which history is compacted, if it is. */
  revision: Count.optional(),
});
export type AutomaticAct = z.infer<typeof AutomaticAct>;

/** Something that the autopilot will do unless its cause goes away. */
export const NextAct = z.object({
  ...AutomaticAct.pick({ act: true, reason: true, host: true, to: true }).shape,
  /** Null while `heldBy` stands in its way. */
  at: Timestamp.nullable(),
  heldBy: Reason.optional(),
});
export type NextAct = z.infer<typeof NextAct>;

export const AutopilotView = z.object({
  policy: Policy,
  /** The spares that could take a member of this cluster now. */
  spares: z.array(z.object({ host: z.string(), zone: z.string().nullable() })),
  next: z.array(NextAct),
  /** The latest acts, oldest first. */
  recent: z.array(AutomaticAct.extend({ at: Timestamp })),
  /** The hosts that spares have replaced, or are about to. `apply` reads each `host` in a file as its `to`. */
  replaced: z.array(z.object({ host: z.string(), to: z.string() })),
});
export type AutopilotView = z.infer<typeof AutopilotView>;
