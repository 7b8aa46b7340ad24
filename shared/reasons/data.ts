// The reasons that concern the data in etcd: alarms, and members whose data differs.

import type { Reason } from '../contracts/errors.ts';
import { list } from '../runtime/words.ts';

export const corruptAlarm = (): Reason => ({
  code: 'alarm',
  host: undefined,
  message: 'etcd has raised a CORRUPT alarm, since its own check found members with different data',
  hint: "Quorate compares the members' data, rebuilds any member that differs from a majority, and clears the alarm once every voter agrees.",
});

/** `host` is undefined if the member has left. */
export const memberAlarm = (
  cluster: string,
  kind: string,
  memberId: string,
  host: string | undefined,
): Reason => ({
  code: 'alarm',
  host,
  message: `etcd has raised a ${kind} alarm for ${host ? `the member on ${host}` : `the former member ${memberId}`}`,
  hint:
    kind === 'NOSPACE'
      ? `A database has reached its quota. Delete keys, or raise quota-backend-bytes with "quorate restart --set", and then run: quorate defrag ${cluster}`
      : 'Once its cause is gone, run "etcdctl alarm disarm".',
});

/** Each of `sides` is a group of hosts that hold the same data. */
export const noMajorityAgrees = (cluster: string, revision: number, sides: string[][]): Reason => ({
  code: 'data-disputed',
  message: `the members of ${cluster} hold different data at revision ${revision} (${sides.map(list).join(' against ')}), and no majority of the voters agrees`,
  hint: `Quorate rebuilds none of them, and adds no member. If a voter is down, bring it back. Otherwise find out which data is right, remove the other members with "quorate remove ${cluster} HOST…" and add them again, or go back to a snapshot with "quorate restore ${cluster}".`,
});
