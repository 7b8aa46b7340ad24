import { z } from 'zod';
import { Address } from './address.ts';
import { Reason } from './errors.ts';
import { Count, Id, StoredName } from './names.ts';

/** An agent asks whether a member that it has on disk may run. Its disk cannot know of a restore, or that it is a copy. */
export const AdmissionRequest = z.object({
  cluster: StoredName,
  incarnation: Id,
  member: Id,
  /** That of the assignment that it holds. */
  generation: Count,
  agent: Id,
  address: Address,
  boot: Id,
  /** The address of the member's etcd, if that runs on this machine. */
  runsOn: Address.optional(),
});
export type AdmissionRequest = z.infer<typeof AdmissionRequest>;

export const Admission = z.object({
  ok: z.literal(true),
  /**
   * `unknown`: the log cannot say. `refused`: it must not be started. `ended`: it must not run at all. `duplicate`: it
   * must not run here, since it runs on the machine that has the host's name.
   */
  verdict: z.enum(['admitted', 'unknown', 'refused', 'ended', 'duplicate']),
  /** With the last three. */
  reason: Reason.optional(),
});
export type Admission = z.infer<typeof Admission>;

/** The codes by which an agent says that its machine may be a copy of another. */
export const RUNS_ELSEWHERE = 'member-runs-elsewhere';
export const OUTDATED_COPY = 'outdated-copy';
