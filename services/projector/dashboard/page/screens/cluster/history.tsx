import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { ClusterLog } from '../../live/use-excerpt.ts';
import { groupByEntry, type HistoryEntry } from '../../model/history.ts';
import { clusterLink } from '../../model/route.ts';
import { formatDate, formatDateTime, formatTime, formatZone } from '../../model/time.ts';
import { Button } from '../../parts/button.tsx';
import { Mark, stateTone } from '../../parts/mark.tsx';
import { Section } from '../../parts/section.tsx';

interface EntryProps {
  name: string;
  entry: HistoryEntry;
  shown: boolean;
  /** Whether the entry needs a date heading, because its day or time zone differs from the entry above. */
  dated: boolean;
}

const formatHeading = (at: string): string => `${formatDate(at)}, times in ${formatZone(at)}`;

function Entry({ name, entry: { seq, at, lines }, shown, dated }: EntryProps) {
  // On a narrow screen the cluster is above its history, so choosing an event scrolls up to it.
  const reveal = () => window.scrollY > window.innerHeight && window.scrollTo(0, 0);
  return (
    <li>
      {dated && <h3>{formatHeading(at)}</h3>}
      <a href={clusterLink(name, seq)} aria-current={shown ? 'time' : undefined} onClick={reveal}>
        <time dateTime={at} title={formatDateTime(at)}>
          {formatTime(at)}
        </time>
        <Mark tone={stateTone(lines.find(({ mark }) => mark)?.mark)} />
        <span class="lines">
          {lines.map(({ text, by, detail }, index) => (
            <span key={index} class={by === undefined ? 'line' : 'line request'}>
              {by === undefined ? (
                text
              ) : (
                <>
                  <strong>{text}</strong> asked by <bdi>{by}</bdi>
                </>
              )}{' '}
              {detail && <small>{detail}</small>}
            </span>
          ))}
        </span>
        <span class="seq">#{seq}</span>
      </a>
    </li>
  );
}

export function History({ name, log, shownSeq }: { name: string; log: ClusterLog; shownSeq?: number }) {
  const [all, setAll] = useState(false);
  const { excerpt, failure } = log;
  const entries = useMemo(() => groupByEntry(excerpt?.events ?? [], all, shownSeq), [excerpt, all, shownSeq]);
  const items = useMemo(
    () =>
      entries.map((entry, index) => {
        const above = entries[index - 1];
        const dated = !above || formatHeading(above.at) !== formatHeading(entry.at);
        return (
          <Entry key={entry.seq} name={name} entry={entry} shown={entry.seq === shownSeq} dated={dated} />
        );
      }),
    [name, entries, shownSeq],
  );

  const scroller = useRef<HTMLDivElement>(null);
  const listed = entries.some(({ seq }) => seq === shownSeq);
  useEffect(() => {
    const pane = scroller.current;
    const selected = pane?.querySelector<HTMLElement>('[aria-current]');
    if (pane && shownSeq === undefined) pane.scrollTop = 0;
    if (!pane || !selected) return;
    const top = selected.offsetTop - pane.scrollTop;
    if (top < 0 || top + selected.offsetHeight > pane.clientHeight)
      pane.scrollTop = selected.offsetTop - pane.clientHeight / 2;
  }, [shownSeq, listed]);

  const toggle = (
    <label>
      <input type="checkbox" checked={all} onChange={() => setAll(!all)} /> Every event
    </label>
  );
  return (
    <Section title="History" class="history" aside={toggle}>
      <div class="scroller" ref={scroller}>
        {failure && <p class="hint">The history may be incomplete: {failure}</p>}
        {excerpt?.hasNewer && <Button onPress={log.loadNewer}>Newer events</Button>}
        <ol>{items}</ol>
        {excerpt && (
          <Button onPress={excerpt.hasOlder ? log.loadOlder : undefined}>
            {excerpt.hasOlder ? 'Older events' : 'No older events'}
          </Button>
        )}
      </div>
    </Section>
  );
}
