import { z } from 'zod';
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

/** How one member is to be started. Its `id` tells a process that was started so from an earlier one. */
export const Launch = Tuning.extend({ id: Id });
export type Launch = z.infer<typeof Launch>;

/** A change that goes through the members one at a time. */
export const Rollout = z.object({
  id: Id,
  kind: z.enum(['restart', 'upgrade', 'downgrade', 'defrag']),
  allowDowntime: z.boolean(),
  /** The cluster's own, once every member has had its turn. */
  tuning: Tuning,
  /** Of an upgrade or a downgrade: the exact version. Any other rollout leaves each member on the one that it has. */
  version: z.string().optional(),
  /** Of a defrag: all history is dropped first. */
  compact: z.boolean().optional(),
});
export type Rollout = z.infer<typeof Rollout>;
