import type { MemberView } from '../../../../../shared/contracts/views.ts';
import { type Anchor, correctionMs } from './clocks.ts';
import { type Episode, isFinal, type LaneStage, type StageChange } from './episodes.ts';
import { duration } from './time.ts';

/** A member's time in one stage, in milliseconds from the start of the episode. */
export interface Span {
  stage: LaneStage;
  from: number;
  to: number;
  /** The entry at which the stage began. It is absent if the member was in this stage before the episode. */
  seq?: number;
  why?: string;
}

export interface Lane {
  member: string;
  host: string;
  spans: Span[];
  /** Whether the member spent much longer than another in the stages that depend on it alone. */
  slow: boolean;
  /** What was added to the times that the member's host reported. */
  correctionMs: number;
}

interface Layout {
  startedAt: number;
  lengthMs: number;
  lanes: Lane[];
}

/** The stages whose length depends on the member alone. In `started` it waits for the others. */
const INDEPENDENT_STAGES: LaneStage[] = ['pending', 'accepted', 'blocked', 'failed', 'stopped', 'learner'];
const SLOW = { times: 2, byMs: 3000 };

const independentMs = (spans: Span[]): number =>
  spans.reduce((sum, { stage, from, to }) => sum + (INDEPENDENT_STAGES.includes(stage) ? to - from : 0), 0);

/** Whether a member stays in this stage, so that the time spent in it measures nothing. */
export const isSteady = ({ stage }: Span): boolean => stage === 'voter' || isFinal(stage);

/** Describes how a lane ends. The last stage gets a duration only if it lasts until `nowMs`, the present. */
export function describeOutcome(last: Span, nowMs: number | undefined): string {
  if (last.seq === undefined) return `${last.stage} throughout`;
  return isSteady(last) || nowMs === undefined
    ? `${last.stage} at ${duration(last.from)}`
    : `${last.stage} for ${duration(nowMs - last.from)}`;
}

/** Returns a member's stage when the episode began, for a member whose earlier events are not loaded. */
function stageBefore({ history, stage }: MemberView, seq: number): LaneStage | undefined {
  return history.length === 0 && stage !== 'pending' ? stage : history.findLast((it) => it.seq < seq)?.stage;
}

/**
 * Lays out the timeline with one lane (row) for each member, whether or not it changed stage. `now` is on the control
 * plane's clock. Without it, the episode ends at its last stage change.
 */
export function layOut(episode: Episode, anchors: Anchor[], members: MemberView[], now?: number): Layout {
  const corrections = new Map<string, number>();
  for (const host of new Set(episode.changes.map((change) => change.host))) {
    const own = episode.changes.filter((change) => change.host === host && change.byHost);
    corrections.set(host, correctionMs(own, anchors, episode.seq, now ?? Number.POSITIVE_INFINITY));
  }
  const correctedTime = ({ at, host, byHost }: StageChange) =>
    at + (byHost ? (corrections.get(host) ?? 0) : 0);
  const times = episode.changes.map(correctedTime);
  const startedAt = episode.causes[0]?.at ?? Math.min(...times);
  const lengthMs = Math.max(startedAt, ...times, episode.open ? (now ?? 0) : 0) - startedAt;

  const buildLane = (member: string, host: string, carried: LaneStage | undefined) => {
    const spans: Span[] = carried ? [{ stage: carried, from: 0, to: lengthMs }] : [];
    for (const change of episode.changes.filter((it) => it.member === member)) {
      const previous = spans.at(-1);
      const from = Math.max(correctedTime(change) - startedAt, previous?.from ?? 0);
      if (previous) previous.to = from;
      spans.push({ stage: change.stage, from, to: lengthMs, seq: change.seq, why: change.why });
    }
    return { member, host, spans, correctionMs: corrections.get(host) ?? 0 };
  };

  const known = new Map([...episode.changes, ...episode.before].map(({ member, host }) => [member, host]));
  const lanes = [...known].map(([member, host]) =>
    buildLane(member, host, episode.before.find((it) => it.member === member)?.stage),
  );
  for (const member of members) {
    const stage = stageBefore(member, episode.seq);
    if (stage && !lanes.some(({ host }) => host === member.host))
      lanes.push(buildLane(member.host, member.host, stage));
  }

  const starters = lanes.filter(({ spans }) => spans.some(({ stage, seq }) => seq && stage === 'started'));
  const quickestMs = Math.min(...starters.map(({ spans }) => independentMs(spans)));
  const isSlow = (spans: Span[]) =>
    spans.some(({ seq }) => seq) &&
    independentMs(spans) > Math.max(quickestMs * SLOW.times, quickestMs + SLOW.byMs);
  const firstSeq = ({ spans }: { spans: Span[] }) => spans[0]?.seq ?? 0;
  return {
    startedAt,
    lengthMs,
    lanes: lanes
      .map((lane) => ({ ...lane, slow: isSlow(lane.spans) }))
      .sort((a, b) => a.host.localeCompare(b.host, 'en', { numeric: true }) || firstSeq(a) - firstSeq(b)),
  };
}
