// This file says which releases of etcd, nats-server and Node are still fit for production.

import { endOfLife, isSupported, knownFault } from '../etcd/releases.ts';
import type { Server } from './programs.ts';
import { isBefore } from './version.ts';

/**
 * NATS maintains its two newest minor versions, and names no dates. Both can fsync before they acknowledge a message.
 */
export const OLDEST_MAINTAINED_NATS = [2, 14] as const;

/** These are the end-of-life dates in Node's release schedule, by major version. */
const NODE_ENDS: Partial<Record<number, string>> = {
  20: '2026-04-30',
  21: '2024-06-01',
  22: '2027-04-30',
  23: '2025-06-01',
  24: '2028-04-30',
  25: '2026-06-01',
};

export const isNatsPastItsEnd = (version: string): boolean => isBefore(version, OLDEST_MAINTAINED_NATS);

/** Returns the day on which this version of Node reached its end of life, if it has by `wallMs`. */
export function endOfNode(version: string, wallMs: number): string | undefined {
  const day = NODE_ENDS[Number.parseInt(version, 10)];
  return day !== undefined && Date.parse(day) <= wallMs ? day : undefined;
}

/**
 * Says why a release should not be installed, if there is a reason. The text completes the sentence "etcd 3.4.23 …".
 */
export function whyUnsupported(server: Server, version: string, wallMs: number): string | undefined {
  if (server === 'nats-server') {
    if (isBefore(version, [2, 10])) return 'acknowledges events before they are on disk';
    return isNatsPastItsEnd(version) ? 'is past its end of life' : undefined;
  }
  if (isSupported(version, wallMs)) return undefined;
  const day = endOfLife(version, wallMs);
  return day
    ? `reached its end of life on ${day}`
    : (knownFault(version)?.effect ?? 'is too old for Quorate');
}
