import type { PastClusterView } from '../../../../../../shared/contracts/queries.ts';
import type { Excerpt } from '../../model/excerpt.ts';
import { clusterLink } from '../../model/route.ts';
import { formatDateTime } from '../../model/time.ts';
import { Button } from '../../parts/button.tsx';

interface Props {
  view: PastClusterView;
  askedAt?: number;
  excerpt?: Excerpt;
}

/** Says that the page shows the past, and has buttons to step through the log. */
export function PastBar({ view: { name, past }, askedAt, excerpt }: Props) {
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
