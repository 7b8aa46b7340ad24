// Which restore tool, and which snapshot, suits which etcd. Agents and decisions both go by these.

import type { Reason } from '../contracts/errors.ts';
import { minorOf } from '../contracts/settings.ts';

/** From this minor version on, etcd reads its members from the database alone, and checks the database's version. */
const DATABASE_ONLY_SINCE = 6;
/** The tools of 3.5 up to this minor version have each been run with every etcd from 3.4 up to it. */
const NEWEST_TRIED = 7;

/**
 * Whether etcd starts on what a tool has written. etcdctl 3.4 leaves the old cluster's members in the database, on
 * which 3.6 panics and 3.7 finds no quorum.
 */
export function toolSuits(toolVersion: string, etcdVersion: string): boolean {
  const [tool, etcd] = [minorOf(toolVersion), minorOf(etcdVersion)];
  if (Math.max(tool, etcd) > NEWEST_TRIED) return tool === etcd;
  return tool > 4 || etcd < DATABASE_ONLY_SINCE;
}

/** Any etcd serves older data, however old, and 3.4 also that of 3.5. */
export const servesData = (etcdVersion: string, dataVersion: string | undefined): boolean =>
  dataVersion === undefined ||
  minorOf(dataVersion) < DATABASE_ONLY_SINCE ||
  minorOf(dataVersion) <= minorOf(etcdVersion);

export function installToolFor(etcdVersion: string | undefined): string {
  const minor = minorOf(etcdVersion ?? '3.4');
  const which = minor > NEWEST_TRIED ? `3.${minor}` : `3.5.10 to 3.${NEWEST_TRIED}`;
  return `Put an etcdutl of ${which} beside etcd or on the agent’s PATH there.`;
}

export const snapshotTooNew = (
  host: string,
  etcdVersion: string,
  what: string,
  dataVersion: string,
  hint: string,
): Reason => ({
  code: 'snapshot-too-new',
  host,
  message: `${what} is of etcd ${dataVersion}, which etcd ${etcdVersion} on ${host} cannot serve`,
  hint,
});
