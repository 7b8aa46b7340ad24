import { useEffect, useState } from 'preact/hooks';
import type { PastClusterView } from '../../../../../shared/contracts/queries.ts';
import { type Answer, clusterPath, get, isPassing } from './api.ts';

const RETRY_MS = 2000;

/** `askedAt` is the time that was asked for, if it was no sequence. The last event by then may be much older. */
export type Past = Answer<PastClusterView> & { askedAt?: number };

/** The cluster as it was. While another moment loads, the last one stays, so that stepping does not flicker. */
export function usePast(name: string, at: string | undefined): Past | undefined {
  const [answer, setAnswer] = useState<Past>();
  useEffect(() => {
    if (at === undefined) return setAnswer(undefined);
    let wanted = true;
    const load = async () => {
      if (!wanted) return;
      const next = await get<PastClusterView>(`${clusterPath(name)}?${new URLSearchParams({ at })}`);
      if (wanted) setAnswer({ ...next, askedAt: /^\d+$/.test(at) ? undefined : Date.parse(at) });
      if (isPassing(next)) window.setTimeout(load, RETRY_MS);
    };
    void load();
    return () => {
      wanted = false;
    };
  }, [name, at]);
  return at === undefined ? undefined : answer;
}
