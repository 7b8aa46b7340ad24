import { useEffect, useMemo, useState } from 'preact/hooks';
import { Feed, type FeedState } from './feed.ts';

/** The fleet, kept up to date, and a function that connects afresh. */
export function useFeed(): [FeedState, () => void] {
  const [state, setState] = useState<FeedState>();
  const feed = useMemo(() => new Feed(setState), []);
  useEffect(() => {
    // A browser allows six connections to a server, and tabs in the background must not use them up.
    const follow = () => (document.hidden ? feed.stop() : feed.start());
    follow();
    document.addEventListener('visibilitychange', follow);
    return () => {
      document.removeEventListener('visibilitychange', follow);
      feed.stop();
    };
  }, [feed]);
  return [state ?? feed.state, () => feed.start()];
}
