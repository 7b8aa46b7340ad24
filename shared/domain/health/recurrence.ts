// Tells a fault that keeps coming back from one that has happened a few times. Times are in milliseconds, oldest first.

import type { Recurrence } from '../../contracts/report.ts';
import { TIMING } from '../../contracts/timing.ts';

const { times: LEAST_TIMES, windowMs, proofMs: PROOF_MS } = TIMING.recurrence;

/** Returns how long a fault must stay away to count as over. */
export const proofMs = ({ gapMs }: Recurrence): number =>
  Math.min(PROOF_MS.most, Math.max(PROOF_MS.least, 2 * gapMs));

/** Returns how often a fault has struck, if that is often and it has not stayed away for long enough since. */
export function findRecurrence(times: number[], now: number): Recurrence | undefined {
  const first = times[0] ?? 0;
  const last = times.at(-1) ?? 0;
  // A clock that has been set back leaves times in the future, which say nothing.
  if (times.length < LEAST_TIMES || last > now) return undefined;
  // The median keeps one fault long before the others from stretching the gap.
  const gaps = times.slice(1).map((at, index) => at - (times[index] ?? at));
  const gapMs = gaps.sort((a, b) => a - b)[Math.floor((gaps.length - 1) / 2)] ?? 0;
  const recurrence = { times: times.length, spanMs: last - first, gapMs };
  return now - last < proofMs(recurrence) ? recurrence : undefined;
}

/** Adds the time of a fault to the earlier ones that still count. After a recurrence has ended, the count begins anew. */
export function addOccurrence(times: number[], at: number): number[] {
  const hasEnded = times.length >= LEAST_TIMES && !findRecurrence(times, at);
  return [...times.filter((it) => !hasEnded && it <= at && at - it < windowMs), at];
}
