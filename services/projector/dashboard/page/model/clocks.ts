import type { LoggedEvent } from '../../../../../shared/contracts/log.ts';
import type { StageChange } from './episodes.ts';

/** The sequence and time of a decision. Its time is on the control plane's clock. */
export interface Anchor {
  seq: number;
  at: number;
}

export const findAnchors = (events: LoggedEvent[]): Anchor[] =>
  events.flatMap((it) => ('decision' in it ? { seq: it.seq, at: Date.parse(it.at) } : []));

/** Synchronised clocks differ by less than this, and so small a correction would not be visible. */
const TOLERANCE_MS = 500;

/**
 * Returns what to add to one host's times to put them on the control plane's clock. A stage change must come after the
 * decision that precedes its episode, and before the next decision in the log. Times that fit are left alone. Otherwise
 * all are shifted equally, which keeps the host's durations, to the earliest time that the log allows.
 */
export function correctionMs(
  changes: StageChange[],
  anchors: Anchor[],
  episodeSeq: number,
  now: number,
): number {
  const before = (seq: number) => anchors.findLast((it) => it.seq <= seq)?.at ?? Number.NEGATIVE_INFINITY;
  const after = (seq: number) => anchors.find((it) => it.seq > seq)?.at ?? now;
  const least = Math.max(...changes.map(({ at }) => before(episodeSeq) - at));
  const most = Math.min(...changes.map(({ seq, at }) => after(seq) - at));
  if (least <= TOLERANCE_MS && most >= -TOLERANCE_MS) return 0;
  // Outside an operation, the last decision may be days old, and the change is more likely near the next one.
  const asked = anchors.some(({ seq }) => seq === episodeSeq);
  return asked || most === Number.POSITIVE_INFINITY
    ? Math.min(most, Math.max(...changes.map(({ seq, at }) => before(seq) - at)))
    : most;
}
