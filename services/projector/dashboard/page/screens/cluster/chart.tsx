import type { ClusterView } from '../../../../../../shared/contracts/views.ts';
import { useNow, useTense } from '../../live/use-now.ts';
import type { Anchor } from '../../model/clocks.ts';
import { type Episode, STAGES } from '../../model/episodes.ts';
import { layOut } from '../../model/lanes.ts';
import { buildAxis, duration, formatDateTime } from '../../model/time.ts';
import { LaneRow } from './lane.tsx';

interface Props {
  episode: Episode;
  anchors: Anchor[];
  view: ClusterView;
  latest: boolean;
}

export function Chart({ episode, anchors, view, latest }: Props) {
  const now = useNow(episode.open ? 250 : 1000);
  // A past moment may come from one host's clock, so it cannot serve as a bound on other hosts' times.
  const bound = useTense() === 'past' ? undefined : now;
  const { startedAt, lengthMs, lanes } = layOut(episode, anchors, view.members, bound);
  const { spanMs, marks } = buildAxis(lengthMs);
  const stages = new Set(lanes.flatMap(({ spans }) => spans.map(({ stage }) => stage)));
  const corrected = new Map(lanes.flatMap((it) => (it.correctionMs ? [[it.host, it.correctionMs]] : [])));
  return (
    <figure
      class={episode.open ? 'chart open' : 'chart'}
      style={{ '--steps': marks.length, '--reached': lengthMs / spanMs }}
    >
      <figcaption>
        {episode.causes.map(({ id, kind, by }) => (
          <span key={id}>
            <strong>{kind}</strong> asked by <bdi>{by}</bdi>,{' '}
          </span>
        ))}
        {episode.causes.length === 0 && 'Outside any operation, '}
        from {formatDateTime(startedAt)}
      </figcaption>
      <ul class="lanes">
        {lanes.map((lane) => {
          const replaced = lane !== lanes.findLast(({ host }) => host === lane.host);
          const member =
            latest && !replaced ? view.members.find(({ host }) => host === lane.host) : undefined;
          return (
            <LaneRow
              key={lane.member}
              lane={lane}
              spanMs={spanMs}
              open={episode.open}
              replaced={replaced}
              member={member}
              nowMs={member && bound !== undefined ? bound - startedAt : undefined}
            />
          );
        })}
      </ul>
      <div class="axis" aria-hidden="true">
        {marks.map((ms) => (
          <span key={ms}>{duration(ms)}</span>
        ))}
      </div>
      <div class="legend" aria-hidden="true">
        {STAGES.filter((stage) => stages.has(stage)).map((stage) => (
          <span key={stage}>
            <i class={`span ${stage}`} />
            {stage}
          </span>
        ))}
      </div>
      {[...corrected].map(([host, ms]) => (
        <p key={host} class="hint">
          The times from {host} do not fit the log’s order, and are drawn {duration(Math.abs(ms))}{' '}
          {ms > 0 ? 'later' : 'earlier'}. Its clock is off, or its events were held up.
        </p>
      ))}
    </figure>
  );
}
