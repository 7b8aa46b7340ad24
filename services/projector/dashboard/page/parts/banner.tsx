import type { FeedState } from '../live/feed.ts';
import { useLocalNow } from '../live/use-now.ts';
import { duration, formatDateTime } from '../model/time.ts';
import { Mark } from './mark.tsx';

function describeProblem({ link, refusal }: FeedState): [title: string, text: string] | undefined {
  switch (link) {
    case 'lost':
      return ['Connection lost.', 'The server does not answer, and this page keeps trying.'];
    case 'behind':
      return ['Not live.', 'The server answers, but has lost the bus or is still reading the log.'];
    case 'stalled':
      return [
        'Not live.',
        'The server answers, but its updates do not arrive. A proxy may be holding them back.',
      ];
    case 'refused':
      return refusal?.code === 'busy'
        ? ['Too many streams.', `The server answers, but ${refusal.message}. This page keeps trying.`]
        : ['Not live.', `Updates were refused: ${refusal?.message}. This page keeps trying.`];
    default:
      return undefined;
  }
}

function Age({ serverAt, localAt }: NonNullable<FeedState['lastUpdate']>) {
  const ms = useLocalNow(1000) - localAt;
  return (
    <p class="age">
      Last update {formatDateTime(serverAt)}, {duration(ms - (ms % 1000))} ago
    </p>
  );
}

/** Says that the page is not live. The age is outside the alert, or screen readers would repeat it each second. */
export function Banner(feed: FeedState) {
  const { lastUpdate } = feed;
  const problem = describeProblem(feed);
  if (!problem) return null;
  return (
    <div class="banner lost">
      <Mark tone="warn" />
      <p role="alert">
        <strong>{problem[0]}</strong> {problem[1]} {lastUpdate && 'What is shown may no longer be true.'}
      </p>
      {lastUpdate && <Age {...lastUpdate} />}
    </div>
  );
}
