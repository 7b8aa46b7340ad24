import { countUpTo } from '../../../shared/runtime/sorted.ts';

/** The time that an entry gives for itself, and whether the entry is a controller's decision. */
export interface Stamp {
  atMs: number;
  isDecision: boolean;
}

/** Finds the longest subsequence of stamps whose times are in order. Of two, it takes the one that ends earlier. */
function longestInOrder(stamps: Stamp[]): Set<Stamp> {
  const [endsMs, ends]: [number[], Stamp[]] = [[], []];
  const before = new Map<Stamp, Stamp | undefined>();
  for (const stamp of stamps) {
    const length = countUpTo(endsMs, stamp.atMs);
    before.set(stamp, ends[length - 1]);
    [endsMs[length], ends[length]] = [stamp.atMs, stamp];
  }
  const chosen = new Set<Stamp>();
  for (let stamp = ends.at(-1); stamp; stamp = before.get(stamp)) chosen.add(stamp);
  return chosen;
}

/**
 * Returns a time for each entry, such that the times follow the order of the log. A host's clock may be arbitrarily
 * wrong, and a controller's may have been ahead or behind for a while. The longest consistent run of decisions
 * therefore keeps its times, and all other times are clamped between those.
 */
export function timesInOrder(stamps: Stamp[], nowMs: number): number[] {
  const decisions = stamps.filter(({ isDecision }) => isDecision);
  // If even the last decision lies in the future, the wrong clock may be the one that gave `nowMs`.
  const latestMs = (decisions.at(-1)?.atMs ?? 0) <= nowMs ? nowMs : Infinity;
  const trusted = longestInOrder(decisions.filter(({ atMs }) => atMs <= latestMs));
  let [ceilingMs, floorMs] = [Infinity, -Infinity];
  const capped = stamps.toReversed().map((stamp) => {
    if (trusted.has(stamp)) ceilingMs = stamp.atMs;
    return Math.min(stamp.atMs, ceilingMs);
  });
  return capped.reverse().map((atMs) => {
    floorMs = Math.max(floorMs, atMs);
    return floorMs;
  });
}
