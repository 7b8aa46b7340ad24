// Counts the exits of a member that had served, so that it does not look well between them.

import type { Reason } from '../../../shared/contracts/errors.ts';
import {
  addOccurrence,
  describeProof,
  describeRecurrence,
  findRecurrence,
} from '../../../shared/domain/health/recurrence.ts';
import type { MemberRecord } from './record.ts';

export const addExit = (exits: MemberRecord['exits'], at: Date, last: Reason): MemberRecord['exits'] => ({
  times: addOccurrence(exits?.times ?? [], at.getTime()),
  last,
});

export function crashLoopWarning({ assignment, exits }: MemberRecord, now: Date): Reason | undefined {
  const recurrence = exits && findRecurrence(exits.times, now.getTime());
  if (!recurrence) return undefined;
  const { host, cluster } = assignment;
  const { message, hint } = exits.last;
  return {
    code: 'crash-loop',
    host,
    message: `etcd on ${host} keeps dying: ${describeRecurrence(recurrence)}. The last time, it ${message.replace(`etcd on ${host} `, '')}`,
    hint: `${hint.replace(/\.?$/, '.')} It counts as healthy again after ${describeProof(recurrence)} with no exit. To move the member to another host: quorate replace ${cluster} ${host} NEW`,
  };
}
