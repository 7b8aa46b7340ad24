// The reasons for a member that fails again and again. `proofMs` is how long it must stay well for each to end.

import ms from 'ms';
import type { Reason } from '../contracts/errors.ts';
import type { Recurrence } from '../contracts/report.ts';
import { list } from '../runtime/words.ts';

interface Subject {
  cluster: string;
  host: string;
  recurrence: Recurrence;
  proofMs: number;
}

const roughly = (durationMs: number): string => ms(Math.max(1000, durationMs), { long: true });

const howOften = ({ times, spanMs, gapMs }: Recurrence): string =>
  `${times} times in ${roughly(spanMs)}, about every ${roughly(gapMs)}`;

export const keepsDying = ({ cluster, host, recurrence, proofMs }: Subject, lastExit: Reason): Reason => ({
  code: 'crash-loop',
  host,
  message: `etcd on ${host} keeps dying: ${howOften(recurrence)}. The last time, it ${lastExit.message.replace(`etcd on ${host} `, '')}`,
  hint: `${lastExit.hint.replace(/\.?$/, '.')} It counts as healthy again after ${roughly(proofMs)} with no exit. To move the member to another host: quorate replace ${cluster} ${host} NEW`,
});

export function keepsDroppingOut(
  { cluster, host, recurrence, proofMs }: Subject,
  peers: string[],
  stallsLocally: boolean,
): Reason {
  const evidence = stallsLocally
    ? 'It fell silent on its own host too, so its process stalls'
    : 'Its own agent saw no stall, which points to the network or to pauses of the whole host';
  const act = stallsLocally
    ? `Look on ${host} for what pauses etcd, such as swapping, a debugger or a frozen control group.`
    : `Look for lost packets and a flapping link between ${host} and its peers.`;
  return {
    code: 'member-flapping',
    host,
    message: `${host} keeps dropping out: ${list(peers)} have lost it ${howOften(recurrence)}. ${evidence}`,
    hint: `${act} This clears after ${roughly(proofMs)} with no dropout. To move the member to another host: quorate replace ${cluster} ${host} NEW`,
  };
}
