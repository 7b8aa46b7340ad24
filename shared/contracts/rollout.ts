import * as z from 'zod';
import { Port } from './address.ts';
import { Id } from './names.ts';
import { Settings } from './settings.ts';

/** The part of a cluster's spec that takes a restart to change. */
export const Tuning = z.object({
  settings: Settings,
  etcdVersion: z.string().optional(),
  /** Where etcd serves `/metrics` and `/health` over plain HTTP. */
  metricsPort: Port.optional(),
});
export type Tuning = z.infer<typeof Tuning>;

/** How one member is to be started. The `id` tells a process that was started this way from an earlier one. */
export const Launch = Tuning.extend({ id: Id });
export type Launch = z.infer<typeof Launch>;

/** A change that is applied to the members one at a time. */
export const Rollout = z.object({
  id: Id,
  kind: z.enum(['restart', 'upgrade', 'downgrade', 'defrag']),
  allowDowntime: z.boolean(),
  /** This becomes the cluster's tuning once every member has had its rollout step. */
  tuning: Tuning,
  /** In an upgrade or a downgrade: the exact version. Other rollouts leave each member's version as it is. */
  version: z.string().optional(),
  /** In a defrag: whether all history is compacted first. */
  compact: z.boolean().optional(),
  /** The autopilot has started it, so it gives way to any other. */
  automatic: z.literal(true).optional(),
});
export type Rollout = z.infer<typeof Rollout>;
