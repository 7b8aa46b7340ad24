import * as z from 'zod';
import { LIMITS } from './limits.ts';
import { Timestamp } from './names.ts';
import { quote } from './parse.ts';

const PATTERN = /^(?:[a-z0-9][a-z0-9_-]{0,62}\*?|\*)$/;
const TEN_YEARS_MS = 10 * 365 * 24 * 60 * 60 * 1000;

/** A name as a person gives it, or the beginning of one followed by `*`. */
const pattern = (kind: string) =>
  z
    .string()
    .toLowerCase()
    .regex(PATTERN, {
      error: ({ input }) =>
        `${quote(String(input))} is neither a ${kind}'s name nor the beginning of one followed by "*"`,
    });

const patterns = (kind: string, example: string) =>
  z
    .array(pattern(kind))
    .min(1, `name at least one ${kind}`)
    .refine(
      (list) => list.join().length <= LIMITS.grantClusterChars,
      `the list is longer than ${LIMITS.grantClusterChars} characters, so use a pattern such as "${example}"`,
    );

export const ClusterPatterns = patterns('cluster', 'team-a-*');
export const HostPatterns = patterns('host', 'etcd-*');

export const GrantTtlMs = z
  .int()
  .min(1000, 'a grant must last at least 1 s')
  .max(TEN_YEARS_MS, 'a grant may last at most ten years');

/** What narrows a grant below its role. A grant without limits has neither field, so that release 0.1.0 reads it. */
export const GrantLimits = z.object({
  /** The only clusters that the grant is for, as names and patterns. */
  clusters: z.array(z.string().regex(PATTERN)).min(1).optional(),
  /** The grant admits nobody from this time on. No event records that. */
  expiresAt: Timestamp.optional(),
});
export type GrantLimits = z.infer<typeof GrantLimits>;

export const hasLimits = ({ clusters, expiresAt }: GrantLimits): boolean =>
  clusters !== undefined || expiresAt !== undefined;

/** Returns only the limits of a grant or a caller, with no key for one that it lacks. */
export const pickLimits = ({ clusters, expiresAt }: GrantLimits): GrantLimits => ({
  ...(clusters && { clusters }),
  ...(expiresAt && { expiresAt }),
});

export const hasExpired = ({ expiresAt }: GrantLimits, nowMs: number): boolean =>
  expiresAt !== undefined && Date.parse(expiresAt) <= nowMs;

/** Writes limits as one part of a password. The result has no dot and no space. */
export const formatLimits = ({ clusters = [], expiresAt }: GrantLimits): string =>
  `${clusters.join('+')}~${expiresAt === undefined ? '' : Date.parse(expiresAt)}`;

/** Reads the limits that a password or its proof states, without verifying them. Returns undefined for a bad text. */
export function parseStatedLimits(password: string): GrantLimits | undefined {
  const parts = password.split('.');
  if (parts.length < 4) return {};
  const [, clusters, expiry] = /^([^~]*)~(\d{0,14})$/.exec(parts[2] ?? '') ?? [];
  if (clusters === undefined) return undefined;
  return GrantLimits.safeParse({
    ...(clusters && { clusters: clusters.split('+') }),
    ...(expiry && { expiresAt: new Date(Number(expiry)).toISOString() }),
  }).data;
}
