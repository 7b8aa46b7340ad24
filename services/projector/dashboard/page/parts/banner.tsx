import type { FeedState, Link } from '../live/feed.ts';
import { useLocalNow } from '../live/use-now.ts';
import { clockOf, duration } from '../model/time.ts';
import { Mark } from './mark.tsx';

const TROUBLES: Partial<Record<Link, [title: string, text: string]>> = {
  lost: ['Connection lost.', 'The server does not answer, and this page keeps trying.'],
  behind: ['Not live.', 'The server answers, but has lost the bus or is still reading the log.'],
};

function Age({ serverAt, localAt }: NonNullable<FeedState['heard']>) {
  const ms = useLocalNow(1000) - localAt;
  return (
    <p class="age">
      Last update {clockOf(serverAt)}, {duration(ms - (ms % 1000))} ago
    </p>
  );
}

/** Says that the page is not live. The age is outside the alert, which would otherwise be read out each second. */
export function Banner({ link, heard }: FeedState) {
  const trouble = TROUBLES[link];
  if (!trouble) return null;
  return (
    <div class="banner lost">
      <Mark tone="warn" />
      <p role="alert">
        <strong>{trouble[0]}</strong> {trouble[1]} {heard && 'What is shown may no longer be true.'}
      </p>
      {heard && <Age {...heard} />}
    </div>
  );
}
