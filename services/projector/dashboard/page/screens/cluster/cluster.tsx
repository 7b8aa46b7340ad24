import type { PastClusterView } from '../../../../../../shared/contracts/queries.ts';
import type { ClusterView } from '../../../../../../shared/contracts/views.ts';
import type { FeedState } from '../../live/feed.ts';
import { type ClusterLog, useExcerpt } from '../../live/use-excerpt.ts';
import { MomentContext } from '../../live/use-now.ts';
import { usePast } from '../../live/use-past.ts';
import type { Excerpt } from '../../model/excerpt.ts';
import { clusterLink, fleetLink } from '../../model/route.ts';
import { formatDateTime } from '../../model/time.ts';
import { Button } from '../../parts/button.tsx';
import { Hint } from '../../parts/reasons.tsx';
import { Notice } from '../../parts/verdict.tsx';
import { Autopilot, NextActs } from './autopilot.tsx';
import { Details } from './details.tsx';
import { History } from './history.tsx';
import { Members } from './members.tsx';
import { Overview } from './overview.tsx';
import { Problems } from './problems.tsx';
import { Timeline } from './timeline.tsx';

const Cluster = ({ view, log, untilSeq }: { view: ClusterView; log: ClusterLog; untilSeq?: number }) => (
  <>
    <Overview view={view} />
    <Problems view={view} />
    {view.autopilot && <NextActs {...view.autopilot} />}
    <Timeline key={untilSeq} view={view} log={log} untilSeq={untilSeq} />
    <Members view={view} />
    {view.autopilot && <Autopilot {...view.autopilot} />}
    <Details view={view} />
  </>
);

const Absent = ({ name, existed, live }: { name: string; existed: boolean; live: boolean }) => (
  <Notice title={live ? `There is no cluster ${name}` : `There was no cluster ${name} when last seen`}>
    <p class="summary">
      {existed
        ? 'There was one before. Choose an event in its history to see it as it was.'
        : 'It appears here as soon as it is formed.'}{' '}
      <a href={fleetLink()}>See the fleet</a>
    </p>
  </Notice>
);

export function ClusterScreen({ name, at, feed }: { name: string; at?: string; feed: FeedState }) {
  const view = feed.fleet?.clusters.find((it) => it.name === name);
  const answer = usePast(name, at);
  const then = answer?.ok ? answer.value : undefined;
  // A time in the future is clamped to the latest update, because nothing is known beyond that.
  const askedAt = answer?.askedAt && Math.min(answer.askedAt, feed.lastUpdate?.serverAt ?? Infinity);
  const log = useExcerpt(name, then?.past.seq, `${feed.link} ${view?.seq ?? feed.seq}`);
  const existed = Boolean(log.excerpt?.events.length);

  function content() {
    if (at === undefined)
      return view ? (
        <Cluster view={view} log={log} />
      ) : (
        <Absent name={name} existed={existed} live={feed.link === 'live'} />
      );
    if (!answer) return <Notice title="Reading the log…" />;
    if (answer.ok) {
      const { past } = answer.value;
      return (
        <MomentContext.Provider value={{ tense: 'past', at: askedAt || Date.parse(past.at) }}>
          <Cluster view={answer.value} log={log} untilSeq={past.seq} />
        </MomentContext.Provider>
      );
    }
    return (
      <Notice title="That moment cannot be shown">
        <p class="summary">
          {answer.error.message}. <a href={clusterLink(name)}>Back to now</a>
        </p>
        <Hint hint={answer.error.hint} />
      </Notice>
    );
  }

  return (
    <div class="cluster">
      <div class="panels">
        {then && <PastBar view={then} askedAt={askedAt} excerpt={log.excerpt} />}
        {content()}
      </div>
      {(view || existed) && <History name={name} log={log} shownSeq={then?.past.seq} />}
    </div>
  );
}

interface PastBarProps {
  view: PastClusterView;
  askedAt?: number;
  excerpt?: Excerpt;
}

/** Says that the page shows the past, and has buttons to step through the log. */
export function PastBar({ view: { name, past }, askedAt, excerpt }: PastBarProps) {
  const goTo = (event?: { seq: number }) => event && (() => location.assign(clusterLink(name, event.seq)));
  return (
    <div class="banner past">
      <p>
        <strong>The past.</strong>{' '}
        {askedAt ? `As of ${formatDateTime(askedAt)}. The last event by then is` : 'As of event'} #{past.seq},{' '}
        <time dateTime={past.at}>{formatDateTime(past.at)}</time>
      </p>
      <span class="steps">
        <Button onPress={goTo(excerpt?.events.findLast(({ seq }) => seq < past.seq))}>Previous event</Button>
        <Button onPress={goTo(excerpt?.events.find(({ seq }) => seq > past.seq))}>Next event</Button>
        <a href={clusterLink(name)}>Back to now</a>
      </span>
    </div>
  );
}
