import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { ClusterLog } from '../../live/use-excerpt.ts';
import { type Chapter, chaptersOf } from '../../model/history.ts';
import { clusterLink } from '../../model/route.ts';
import { clockOf, dayOf, momentOf, zoneOf } from '../../model/time.ts';
import { Button } from '../../parts/button.tsx';
import { Mark, toneOf } from '../../parts/mark.tsx';
import { Section } from '../../parts/section.tsx';

interface EntryProps {
  name: string;
  chapter: Chapter;
  shown: boolean;
  /** Whether the entry needs a date heading, because its day or time zone differs from the entry above. */
  dated: boolean;
}

const headingOf = (at: string): string => `${dayOf(at)}, times in ${zoneOf(at)}`;

function Entry({ name, chapter: { seq, at, lines }, shown, dated }: EntryProps) {
  // On a narrow screen the cluster is above its history, so choosing an event scrolls up to it.
  const reveal = () => window.scrollY > window.innerHeight && window.scrollTo(0, 0);
  return (
    <li>
      {dated && <h3>{headingOf(at)}</h3>}
      <a href={clusterLink(name, seq)} aria-current={shown ? 'time' : undefined} onClick={reveal}>
        <time dateTime={at} title={momentOf(at)}>
          {clockOf(at)}
        </time>
        <Mark tone={toneOf(lines.find(({ mark }) => mark)?.mark)} />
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
  const chapters = useMemo(() => chaptersOf(excerpt?.events ?? [], all, shownSeq), [excerpt, all, shownSeq]);
  const entries = useMemo(
    () =>
      chapters.map((chapter, index) => {
        const above = chapters[index - 1];
        const dated = !above || headingOf(above.at) !== headingOf(chapter.at);
        return (
          <Entry
            key={chapter.seq}
            name={name}
            chapter={chapter}
            shown={chapter.seq === shownSeq}
            dated={dated}
          />
        );
      }),
    [name, chapters, shownSeq],
  );

  const scroller = useRef<HTMLDivElement>(null);
  const listed = chapters.some(({ seq }) => seq === shownSeq);
  useEffect(() => {
    const pane = scroller.current;
    const entry = pane?.querySelector<HTMLElement>('[aria-current]');
    if (pane && shownSeq === undefined) pane.scrollTop = 0;
    if (!pane || !entry) return;
    const top = entry.offsetTop - pane.scrollTop;
    if (top < 0 || top + entry.offsetHeight > pane.clientHeight)
      pane.scrollTop = entry.offsetTop - pane.clientHeight / 2;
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
        <ol>{entries}</ol>
        {excerpt && (
          <Button onPress={excerpt.hasOlder ? log.loadOlder : undefined}>
            {excerpt.hasOlder ? 'Older events' : 'No older events'}
          </Button>
        )}
      </div>
    </Section>
  );
}
