import { createContext } from 'preact';
import { useContext, useEffect, useState } from 'preact/hooks';
import type { FeedState } from './feed.ts';

/** Returns the browser's time, and renders again every `everyMs`. */
export function useLocalNow(everyMs: number): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = window.setInterval(() => tick((ticks) => ticks + 1), everyMs);
    return () => window.clearInterval(timer);
  }, [everyMs]);
  return Date.now();
}

/** Which moment the page shows. Only `live` may be worded and coloured as the present. */
type Moment = { tense: 'live'; aheadMs: number } | { tense: 'stale' | 'past'; at: number };

export const MomentContext = createContext<Moment>({ tense: 'stale', at: 0 });

export function currentMoment({ link, lastUpdate }: FeedState): Moment {
  if (link === 'live' && lastUpdate)
    return { tense: 'live', aheadMs: lastUpdate.serverAt - lastUpdate.localAt };
  return { tense: 'stale', at: lastUpdate?.serverAt ?? 0 };
}

export const useTense = (): Moment['tense'] => useContext(MomentContext).tense;

/** Returns the time of what is shown, on the server's clock. It stands still unless the page is live. */
export function useNow(everyMs = 1000): number {
  const moment = useContext(MomentContext);
  const local = useLocalNow(everyMs);
  return moment.tense === 'live' ? local + moment.aheadMs : moment.at;
}
