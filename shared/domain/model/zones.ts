import type { Fleet } from './fleet.ts';
import { quorumSize } from './state.ts';

/** The hosts that have no zone count as one zone together. */
export type Zone = string | undefined;

export const zoneOf = (host: string, fleet: Fleet): Zone => fleet.hosts.get(host)?.zone;

export const countIn = (zone: Zone, zones: Zone[]): number => zones.filter((it) => it === zone).length;

/**
 * Returns how many whole zones can fail with the quorum still held, whichever they are. `working` has the zone of each
 * voter that can be counted on, of `voters` in all.
 */
export function zoneTolerance(working: Zone[], voters = working.length): number {
  const largestFirst = [...new Set(working)].map((zone) => countIn(zone, working)).sort((a, b) => b - a);
  let left = working.length;
  let tolerated = 0;
  for (const size of largestFirst) {
    left -= size;
    if (left < quorumSize(voters)) break;
    tolerated += 1;
  }
  return tolerated;
}
