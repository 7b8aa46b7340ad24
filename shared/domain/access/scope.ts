import type { Caller } from '../../contracts/access.ts';
import type { GrantLimits } from '../../contracts/grant-limits.ts';

/** Whoever asks, or undefined for one who sees everything: the control plane, or anybody on an open bus. */
export type Reader = Caller | undefined;

/** Whether a pattern matches a name. If `other` is a pattern too, this says whether it matches all that `other` does. */
export const covers = (pattern: string, other: string): boolean =>
  pattern.endsWith('*') ? other.startsWith(pattern.slice(0, -1)) : pattern === other;

/** The patterns to which a caller is confined, or undefined if it is not. An app always is. */
const scopeOf = (reader: Reader): string[] | undefined =>
  reader?.clusters ?? (reader?.role === 'app' ? [] : undefined);

export const isConfined = (reader: Reader): boolean => scopeOf(reader) !== undefined;

/** Whether a cluster, which need not exist, is among a caller's own. */
export const isInScope = (reader: Reader, cluster: string): boolean =>
  scopeOf(reader)?.some((pattern) => covers(pattern, cluster)) ?? true;

/** Returns patterns for the clusters that these match and that are a caller's own, so that no other name shows. */
export const sharedPatterns = (reader: Reader, patterns: string[]): string[] => [
  ...new Set([
    ...patterns.filter((pattern) => isInScope(reader, pattern)),
    ...(scopeOf(reader) ?? []).filter((own) => patterns.some((pattern) => covers(pattern, own))),
  ]),
];

/** Whether a grant is only for clusters that are among a caller's own. */
export const hasClustersWithin = (reader: Reader, { clusters }: GrantLimits): boolean =>
  !isConfined(reader) || (clusters?.every((pattern) => isInScope(reader, pattern)) ?? false);

/** Whether a grant ends no later than a caller's own. */
export const endsWithin = (caller: GrantLimits, { expiresAt }: GrantLimits): boolean =>
  caller.expiresAt === undefined ||
  (expiresAt !== undefined && Date.parse(expiresAt) <= Date.parse(caller.expiresAt));

/** Returns the cluster that an event or a published refusal is about, if its subject names one. */
export const parseEventCluster = (subject: string): string | undefined =>
  /^quorate\.(?:evt\.cluster|evt\.member|refused)\.([^.]+)/.exec(subject)?.[1];
