import type { MemberView } from '../../../../../../shared/contracts/views.ts';
import { useTense } from '../../live/use-now.ts';
import { isFinal } from '../../model/episodes.ts';
import { describeOutcome, isSteady, type Lane, type Span } from '../../model/lanes.ts';
import { duration } from '../../model/time.ts';
import { State } from '../../parts/mark.tsx';

/** Draws one stage of a lane. `timed` is false if the stage's duration is not known. */
function StageBar({ span, widthMs, timed }: { span: Span; widthMs: number; timed: boolean }) {
  const { stage, from, to, seq, why } = span;
  const text = timed && !isSteady(span) ? `${stage} ${duration(to - from)}` : stage;
  return (
    <li
      class={`span ${stage}${seq === undefined ? ' carried' : ''}`}
      style={{ flexGrow: widthMs }}
      title={why ? `${text}: ${why}` : text}
    >
      <span>{text}</span>
    </li>
  );
}

interface Props {
  lane: Lane;
  /** The length of the axis. */
  spanMs: number;
  /** Whether the episode is still open, in which case no lane may extend into the future. */
  open: boolean;
  /** Whether the host has a newer member, which is in the next lane. */
  replaced: boolean;
  /** The member's current view, if this is its latest lane. */
  member?: MemberView;
  /** How long ago the episode began, if the lane's last stage lasts until the present. */
  nowMs?: number;
}

export function LaneRow({ lane: { host, spans, slow }, spanMs, open, replaced, member, nowMs }: Props) {
  const [first, last] = [spans[0], spans.at(-1)];
  const tense = useTense();
  if (!first || !last) return null;
  const name = replaced ? `old ${host}` : host;
  const end = !isFinal(last.stage) && !open ? spanMs : last.to;
  // A host that dies logs nothing, so from its lane alone the member would look like a healthy voter.
  const silentlyLost = tense !== 'past' && last.stage === 'voter' && member && member.health !== 'up';
  return (
    <li class={slow ? 'lane slow' : 'lane'}>
      <span class={replaced ? 'faint' : 'host'}>{name}</span>
      <div class="track">
        <span class="gap" style={{ flexGrow: first.from }} />
        <ol aria-label={`Stages of ${name}`} style={{ flexGrow: end - first.from }}>
          {spans.map((span) => (
            <StageBar
              key={span.seq ?? 0}
              span={span}
              widthMs={(span === last ? end : span.to) - span.from}
              timed={span !== last || (open && nowMs !== undefined)}
            />
          ))}
        </ol>
        <span class="gap" style={{ flexGrow: spanMs - end }} />
      </div>
      <span class="outcome">
        {slow && <b class="tag">slow</b>} {describeOutcome(last, nowMs)}
        {silentlyLost && (
          <>
            , then <State word={member.health} />
          </>
        )}
      </span>
    </li>
  );
}
