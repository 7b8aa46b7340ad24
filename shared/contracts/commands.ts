import * as z from 'zod';
import { Issued } from './certificates.ts';
import { Reason } from './errors.ts';
import { Handover } from './handover.ts';
import { LIMITS } from './limits.ts';
import { Count, Id, Name, Timestamp } from './names.ts';
import { quote } from './parse.ts';
import { ImportPlan } from './survey.ts';

const HostList = z
  .array(z.unknown())
  .max(LIMITS.members, `a cluster has at most ${LIMITS.members} members`)
  .pipe(z.array(Name))
  .superRefine((hosts, context) => {
    const repeated = hosts.find((host, index) => hosts.indexOf(host) !== index);
    if (repeated !== undefined) context.addIssue(`${quote(repeated)} is named twice`);
  });
export const Hosts = HostList.refine((hosts) => hosts.length > 0, 'name at least one host');
export const ClusterSize = z
  .int()
  .min(1, 'a cluster has at least one member')
  .max(LIMITS.members, `a cluster has at most ${LIMITS.members} members`);

/** The fields that the body of every command has. */
export const commonFields = {
  /** The idempotency key. A command that repeats a key gets the same answer as the first. */
  id: z.string().min(1).max(128).optional(),
  /** Answers with the steps that would follow, and appends nothing. */
  dryRun: z.boolean().default(false),
  /** Who is asking, as recorded in the log. */
  by: z.string().max(128).optional(),
};
export const AwaitHosts = z.boolean().default(false);
export const joiningFields = { hosts: Hosts, witnesses: HostList.default([]), awaitHosts: AwaitHosts };
export const AllowDowntime = z.boolean().default(false);
export const Confirm = z.string('expected the incarnation of the cluster, which its view shows').max(64);
/** Proceeds even if some host's tools cannot raise the revision, in which case clients may see it go back. */
export const AcceptRewind = z.boolean().default(false);

export function witnessesAreHosts(
  body: { hosts: string[]; witnesses: string[] },
  context: z.RefinementCtx,
): void {
  const outsider = body.witnesses.find((witness) => !body.hosts.includes(witness));
  if (outsider === undefined) return;
  context.addIssue({
    code: 'custom',
    path: ['witnesses'],
    message: `${quote(outsider)} is not one of the hosts`,
  });
}

/** One step of a dry run, with the cluster as that step leaves it. */
export const PlannedStep = z.object({
  cluster: z.string(),
  kind: z.string(),
  host: z.string().optional(),
  description: z.string(),
  voters: Count,
  failureTolerance: Count,
  /** How many whole zones may fail after this step. Absent if no voter's host has a zone. */
  zoneTolerance: Count.optional(),
  /** Where the members that this step starts will listen, if their ports have been chosen. */
  ports: z
    .array(
      z.object({
        host: z.string(),
        address: z.string(),
        client: Count,
        peer: Count,
        zone: z.string().optional(),
      }),
    )
    .optional(),
});
export type PlannedStep = z.infer<typeof PlannedStep>;

/** The answer to a command that was not refused. */
export const Accepted = z.object({
  ok: z.literal(true),
  /** Whether anything was appended to the log. */
  changed: z.boolean(),
  /** The operation that does, or did, what was asked. A dry run has none. */
  operation: Id.optional(),
  seq: Count,
  /** True if what was asked is already so, and there is nothing to wait for. */
  done: z.boolean(),
  warnings: z.array(Reason),
  /** Set for a dry run. */
  steps: z.array(PlannedStep).optional(),
  /** Set for a command that starts from a point in time: the revision that it led to, and when that was made. */
  point: z.object({ revision: Count, at: Timestamp }).optional(),
  /** Set for `cert-issue`. */
  issued: Issued.optional(),
  /** Set for `export`. */
  handover: Handover.optional(),
  /** Set for `import`. */
  found: ImportPlan.optional(),
});
export type Accepted = z.infer<typeof Accepted>;
