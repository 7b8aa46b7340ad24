import type { LoggedEvent } from '../../../../../shared/contracts/log.ts';
import type { Move } from './episodes.ts';

/** A decision: a place in the log whose time is on the control plane's clock. */
export interface Anchor {
  seq: number;
  at: number;
}

export const anchorsOf = (events: LoggedEvent[]): Anchor[] =>
  events.flatMap((it) => ('decision' in it ? { seq: it.seq, at: Date.parse(it.at) } : []));

/** Clocks that are kept in step differ by less, and a correction this small would not show. */
const TOLERANCE_MS = 500;

/**
 * What to add to one host's times to put them on the control plane's clock. A move comes after the decision that
 * precedes its episode, and before the next decision in the log. Times that fit are left alone. Others are moved
 * as one, which keeps the host's own durations, to the earliest place that the log's order allows.
 */
export function correctionMs(moves: Move[], anchors: Anchor[], episodeSeq: number, now: number): number {
  const before = (seq: number) => anchors.findLast((it) => it.seq <= seq)?.at ?? Number.NEGATIVE_INFINITY;
  const after = (seq: number) => anchors.find((it) => it.seq > seq)?.at ?? now;
  const least = Math.max(...moves.map(({ at }) => before(episodeSeq) - at));
  const most = Math.min(...moves.map(({ seq, at }) => after(seq) - at));
  if (least <= TOLERANCE_MS && most >= -TOLERANCE_MS) return 0;
  // With no operation, the last decision may be days old, and the move is more likely near the next.
  const asked = anchors.some(({ seq }) => seq === episodeSeq);
  return asked || most === Number.POSITIVE_INFINITY
    ? Math.min(most, Math.max(...moves.map(({ seq, at }) => before(seq) - at)))
    : most;
}
