// Counts the exits of a member that had served, so that it does not look well between them.

import type { Reason } from '../../../shared/contracts/errors.ts';
import { addOccurrence, findRecurrence, proofMs } from '../../../shared/domain/health/recurrence.ts';
import { keepsDying } from '../../../shared/reasons/recurrence.ts';
import type { MemberRecord } from './record.ts';

export const addExit = (exits: MemberRecord['exits'], at: Date, last: Reason): MemberRecord['exits'] => ({
  times: addOccurrence(exits?.times ?? [], at.getTime()),
  last,
});

export function crashLoopWarning({ assignment, exits }: MemberRecord, now: Date): Reason | undefined {
  const recurrence = exits && findRecurrence(exits.times, now.getTime());
  if (!recurrence) return undefined;
  const { host, cluster } = assignment;
  return keepsDying({ cluster, host, recurrence, proofMs: proofMs(recurrence) }, exits.last);
}
