import type { Finding } from '../../../shared/contracts/doctor.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { abortable } from '../../../shared/runtime/abort.ts';

/** Examining a whole fleet at once would exceed the controller's limits. */
const CONCURRENCY = 100;

export async function examineEach<View>(
  views: View[],
  examine: (view: View) => Promise<Finding>,
  signal: AbortSignal,
): Promise<Finding[]> {
  const findings: Finding[] = [];
  const waiting = views.entries();
  async function runWorker(): Promise<void> {
    for (const [index, view] of waiting) {
      signal.throwIfAborted();
      findings[index] = await examine(view);
    }
  }
  await abortable(Promise.all(Array.from({ length: CONCURRENCY }, runWorker)), signal);
  return findings;
}

/** Drops reasons with the same message, since a host's fault is also reported for its member. */
export const distinctReasons = (reasons: Reason[]): Reason[] => [
  ...new Map(reasons.map((reason) => [reason.message, reason])).values(),
];
