import { useEffect, useMemo, useState } from 'preact/hooks';
import type { EventPage } from '../../../../../shared/contracts/queries.ts';
import { type Excerpt, loadAround, type ReadPage, withNewer, withOlder } from '../model/excerpt.ts';
import { clusterPath, get } from './api.ts';

const PAGE = 200;
const RETRY_MS = 2000;
/** These mean that the name is invalid, that no cluster has had it, or that the log was recreated and is shorter. */
const EMPTY_STATUSES = [400, 404, 409];

type Change = (held: Excerpt | undefined, read: ReadPage) => Promise<Excerpt | undefined>;

export interface ClusterLog {
  excerpt?: Excerpt;
  /** Why the last read failed. The read is retried. */
  failure?: string;
  loadOlder(): void;
  loadNewer(): void;
}

/** Applies changes to a cluster's excerpt one at a time. Of the waiting changes, only the last of each kind runs. */
function createLoader(name: string, show: (state: Pick<ClusterLog, 'excerpt' | 'failure'>) => void) {
  const waiting = new Map<string, Change>();
  let excerpt: Excerpt | undefined;
  let busy = false;
  let closed = false;

  const read: ReadPage = async (query) => {
    const params = Object.entries({ ...query, limit: PAGE }).map((pair) => pair.join('='));
    const answer = await get<EventPage>(`${clusterPath(name)}/events?${params.join('&')}`);
    if (answer.ok) return answer.value;
    if (EMPTY_STATUSES.includes(answer.status)) return { events: [], next: null, seq: 0 };
    throw new Error(answer.error.message);
  };

  async function request(kind: string, change: Change): Promise<void> {
    waiting.set(kind, change);
    if (busy) return;
    busy = true;
    for (const [next, apply] of waiting) {
      waiting.delete(next);
      try {
        excerpt = await apply(excerpt, read);
        show({ excerpt });
      } catch (error) {
        show({ excerpt, failure: error instanceof Error ? error.message : String(error) });
        if (!waiting.has(next)) waiting.set(next, apply);
        await new Promise((resume) => window.setTimeout(resume, RETRY_MS));
        if (closed) break;
      }
    }
    busy = false;
  }

  const close = () => {
    closed = true;
  };
  return { request, close };
}

/** Loads a cluster's events around `seq`, or its newest ones, and loads again whenever `version` changes. */
export function useExcerpt(name: string, seq: number | undefined, version: string): ClusterLog {
  const [state, setState] = useState<Pick<ClusterLog, 'excerpt' | 'failure'>>({});
  const { request, close } = useMemo(() => createLoader(name, setState), [name]);
  useEffect(() => close, [close]);
  useEffect(
    () => void request('cover', (held, read) => loadAround(held, seq, read)),
    [request, seq, version],
  );
  return {
    ...state,
    loadOlder: () => void request('older', async (held, read) => held && withOlder(held, read)),
    loadNewer: () => void request('newer', async (held, read) => held && withNewer(held, read)),
  };
}
