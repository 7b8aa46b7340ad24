import type { Assignment } from '../../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../../shared/contracts/errors.ts';
import type { EtcdStatus } from '../../../../shared/contracts/report.ts';
import { RECLAIM } from './space.ts';

const DISARM = '"etcdctl alarm disarm"';

/** Every member lists all of the cluster's alarms. Each host speaks only of those raised for its own. */
export function alarmWarnings({ cluster, host, identity }: Assignment, { alarms }: EtcdStatus): Reason[] {
  const hints: Partial<Record<string, string>> = {
    NOSPACE: `Its database has reached its quota. ${RECLAIM} on every member, and last ${DISARM}.`,
    CORRUPT: `Its data differs from its peers'. Rebuild it with "quorate replace ${cluster} ${host} ${host}", then run ${DISARM}.`,
  };
  return alarms
    .filter(({ memberId }) => memberId === identity?.memberId)
    .map(({ kind }) => ({
      code: 'alarm',
      host,
      message: `etcd has raised a ${kind} alarm for the member on ${host}`,
      hint: hints[kind] ?? `Its log says why. Once that is put right, run ${DISARM}.`,
    }));
}
