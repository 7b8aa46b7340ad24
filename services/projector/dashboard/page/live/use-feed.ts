import { useEffect, useMemo, useState } from 'preact/hooks';
import { whenUnauthorized } from './api.ts';
import { Feed, type FeedState } from './feed.ts';

/** Returns the latest state of the fleet, and the feed that keeps it up to date. */
export function useFeed(): [FeedState, Feed] {
  const [state, setState] = useState<FeedState>();
  const feed = useMemo(() => new Feed(setState), []);
  useEffect(() => {
    // A browser allows six connections to a server, and tabs in the background must not use them up.
    const follow = () => (document.hidden ? feed.stop() : feed.start());
    follow();
    document.addEventListener('visibilitychange', follow);
    // A browser can drop its cookie while the stream that it opened with it stays open.
    const forget = whenUnauthorized(() => void feed.checkSession());
    return () => {
      forget();
      document.removeEventListener('visibilitychange', follow);
      feed.stop();
    };
  }, [feed]);
  return [state ?? feed.state, feed];
}
