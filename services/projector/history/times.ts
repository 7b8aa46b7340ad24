import { countUpTo } from '../../../shared/runtime/sorted.ts';

/** When an entry says that it happened, and whether a controller said so. */
export interface Stamp {
  atMs: number;
  isDecision: boolean;
}

/** The most of these stamps that are in order among themselves. Of two choices it takes the one that ends earlier. */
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
 * A time for each entry, in the order of the log. A host's clock may be anywhere, and a controller's may have been
 * wrong for a while in either direction. So the decisions that agree with most others keep their times, and all else
 * is timed between them.
 */
export function timesInOrder(stamps: Stamp[], nowMs: number): number[] {
  const decisions = stamps.filter(({ isDecision }) => isDecision);
  // If the last decision lies in the future too, it may be the clock that gave `nowMs` that is wrong.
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
