import type { MemberView } from '../../../../../../shared/contracts/views.ts';
import { useTense } from '../../live/use-now.ts';
import { isFinal } from '../../model/episodes.ts';
import { isRest, type Lane, outcomeOf, type Span } from '../../model/lanes.ts';
import { duration } from '../../model/time.ts';
import { State } from '../../parts/mark.tsx';

/** An unfinished stretch has no length to tell. */
function Stretch({ span, widthMs, timed }: { span: Span; widthMs: number; timed: boolean }) {
  const { stage, from, to, seq, why } = span;
  const text = timed && !isRest(span) ? `${stage} ${duration(to - from)}` : stage;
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
  /** The episode goes on, so no lane may reach into the future. */
  open: boolean;
  /** Its host has a newer member, in the next lane. */
  replaced: boolean;
  /** The member as it is now, if this is its latest lane. */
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
  // A host that dies logs nothing, so its lane alone would pass for that of a voter that serves.
  const silentlyLost = tense !== 'past' && last.stage === 'voter' && member && member.health !== 'up';
  return (
    <li class={slow ? 'lane slow' : 'lane'}>
      <span class={replaced ? 'faint' : 'host'}>{name}</span>
      <div class="track">
        <span class="gap" style={{ flexGrow: first.from }} />
        <ol aria-label={`Stages of ${name}`} style={{ flexGrow: end - first.from }}>
          {spans.map((span) => (
            <Stretch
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
        {slow && <b class="tag">slow</b>} {outcomeOf(last, nowMs)}
        {silentlyLost && (
          <>
            , then <State word={member.health} />
          </>
        )}
      </span>
    </li>
  );
}
