import { useMemo, useState } from 'preact/hooks';
import type { ClusterView } from '../../../../../../shared/contracts/views.ts';
import type { ClusterLog } from '../../live/use-excerpt.ts';
import { findAnchors } from '../../model/clocks.ts';
import { splitEpisodes } from '../../model/episodes.ts';
import { Button } from '../../parts/button.tsx';
import { Section } from '../../parts/section.tsx';
import { Chart } from './chart.tsx';

interface Props {
  view: ClusterView;
  log: ClusterLog;
  untilSeq?: number;
}

/** Shows the latest episode up to `untilSeq`, unless the reader has chosen an earlier one. */
export function Timeline({ view, log, untilSeq = Number.POSITIVE_INFINITY }: Props) {
  const [chosenSeq, choose] = useState<number>();
  const { excerpt } = log;
  const { episodes, anchors } = useMemo(() => {
    const all = excerpt?.events ?? [];
    return {
      episodes: splitEpisodes(all.filter(({ seq }) => seq <= untilSeq)),
      anchors: findAnchors(all),
    };
  }, [excerpt, untilSeq]);
  const index = episodes.findLastIndex(({ seq }) => seq <= (chosenSeq ?? seq));
  const [earlier, episode, later] = [-1, 0, 1].map((step) => episodes[Math.max(0, index) + step]);
  const loadEarlier = () => {
    log.loadOlder();
    if (episode) choose(episode.seq - 1);
  };
  const showEarlier = earlier && (() => choose(earlier.seq));
  const controls = (earlier || later || excerpt?.hasOlder) && (
    <span class="steps">
      <Button onPress={showEarlier ?? (excerpt?.hasOlder ? loadEarlier : undefined)}>Earlier</Button>
      <Button onPress={later && (() => choose(later === episodes.at(-1) ? undefined : later.seq))}>
        Later
      </Button>
    </span>
  );
  return (
    <Section title="Timeline" aside={controls}>
      {log.failure && <p class="empty">The timeline may be incomplete: {log.failure}</p>}
      {episode ? (
        <Chart episode={episode} anchors={anchors} view={view} latest={!later} />
      ) : (
        !log.failure && (
          <p class="empty">
            {excerpt ? 'No member changed its stage in the events that are loaded.' : 'Loading…'}
          </p>
        )
      )}
    </Section>
  );
}
