import { useEffect, useState } from 'preact/hooks';
import type { PastClusterView } from '../../../../../shared/contracts/queries.ts';
import { type Answer, clusterPath, get, isTransient } from './api.ts';

const RETRY_MS = 2000;

/** `askedAt` is set if a time, not a sequence, was asked for. The last event by that time may be much older. */
export type Past = Answer<PastClusterView> & { askedAt?: number };

/** Loads a past view of a cluster. The previous one stays while the next loads, so that stepping does not flicker. */
export function usePast(name: string, at: string | undefined): Past | undefined {
  const [answer, setAnswer] = useState<Past>();
  useEffect(() => {
    if (at === undefined) return setAnswer(undefined);
    let wanted = true;
    const load = async () => {
      if (!wanted) return;
      const next = await get<PastClusterView>(`${clusterPath(name)}?${new URLSearchParams({ at })}`);
      if (wanted) setAnswer({ ...next, askedAt: /^\d+$/.test(at) ? undefined : Date.parse(at) });
      if (isTransient(next)) window.setTimeout(load, RETRY_MS);
    };
    void load();
    return () => {
      wanted = false;
    };
  }, [name, at]);
  return at === undefined ? undefined : answer;
}
