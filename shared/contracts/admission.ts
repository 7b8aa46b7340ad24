import * as z from 'zod';
import { Address } from './address.ts';
import { Reason } from './errors.ts';
import { Count, Id, StoredName } from './names.ts';

/**
 * An agent asks whether a member that it has on disk may run. The disk alone cannot show that the cluster has been
 * restored since, or that the disk is a copy.
 */
export const AdmissionRequest = z.object({
  cluster: StoredName,
  incarnation: Id,
  member: Id,
  /** The generation of the assignment that the agent holds. */
  generation: Count,
  agent: Id,
  address: Address,
  boot: Id,
  /** The address of the member's etcd, if it is running on this machine. */
  runsOn: Address.optional(),
});
export type AdmissionRequest = z.infer<typeof AdmissionRequest>;

export const Admission = z.object({
  ok: z.literal(true),
  /**
   * `unknown`: the log cannot tell. `refused`: the member must not be started. `ended`: it must not run at all.
   * `duplicate`: it must not run here, since it runs on the machine that is registered under the host's name.
   */
  verdict: z.enum(['admitted', 'unknown', 'refused', 'ended', 'duplicate']),
  /** Set with `refused`, `ended` and `duplicate`. */
  reason: Reason.optional(),
  /** The revision of the cluster's `Pki`, so that a member that was away learns of revocations before it starts. */
  pkiRevision: Count.optional(),
});
export type Admission = z.infer<typeof Admission>;

/** The reason codes with which an agent reports that its machine may be a copy of another. */
export const RUNS_ELSEWHERE = 'member-runs-elsewhere';
export const OUTDATED_COPY = 'outdated-copy';
