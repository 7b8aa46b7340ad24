import type { MemberView } from '../../../../../../shared/contracts/views.ts';
import { useTense } from '../../live/use-now.ts';
import { isFinal } from '../../model/episodes.ts';
import type { Lane, Span } from '../../model/lanes.ts';
import { duration } from '../../model/time.ts';
import { State } from '../../parts/mark.tsx';

/** In these a member stays, so the time in them measures nothing. */
const isRest = ({ stage }: Span) => stage === 'voter' || isFinal(stage);

function Stretch({ span, spanMs, last }: { span: Span; spanMs: number; last: boolean }) {
  const { stage, from, to, why } = span;
  const text = isRest(span) ? stage : `${stage} ${duration(to - from)}`;
  const width = (last && stage === 'voter' ? spanMs : to) - from;
  return (
    <li class={`span ${stage}`} style={{ flexGrow: width }} title={why ? `${text}: ${why}` : text}>
      <span>{text}</span>
    </li>
  );
}

function outcomeOf(last: Span): string {
  if (last.seq === undefined) return `${last.stage} throughout`;
  return isRest(last)
    ? `${last.stage} at ${duration(last.from)}`
    : `${last.stage} for ${duration(last.to - last.from)}`;
}

interface Props {
  lane: Lane;
  spanMs: number;
  /** The member as it is now, if this is its latest lane. */
  member?: MemberView;
}

export function LaneRow({ lane: { host, spans, slow }, spanMs, member }: Props) {
  const [first, last] = [spans[0], spans.at(-1)];
  const tense = useTense();
  if (!first || !last) return null;
  // A host that dies logs nothing, so its lane alone would pass for that of a voter that serves.
  const silentlyLost = tense !== 'past' && last.stage === 'voter' && member && member.health !== 'up';
  return (
    <li class={slow ? 'lane slow' : 'lane'}>
      <span class="host">{host}</span>
      <div class="track">
        <span class="gap" style={{ flexGrow: first.from }} />
        <ol
          aria-label={`Stages of ${host}`}
          style={{ flexGrow: (last.stage === 'voter' ? spanMs : last.to) - first.from }}
        >
          {spans.map((span) => (
            <Stretch key={span.seq ?? 0} span={span} spanMs={spanMs} last={span === last} />
          ))}
        </ol>
        <span class="gap" style={{ flexGrow: last.stage === 'voter' ? 0 : spanMs - last.to }} />
      </div>
      <span class="outcome">
        {slow && <b class="tag">slow</b>} {outcomeOf(last)} {silentlyLost && <State word={member.health} />}
      </span>
    </li>
  );
}
