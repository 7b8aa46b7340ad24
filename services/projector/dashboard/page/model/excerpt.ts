import type { LoggedEvent } from '../../../../../shared/contracts/log.ts';
import type { EventPage } from '../../../../../shared/contracts/queries.ts';

/** A run of a cluster's events with no gaps, oldest first. */
export interface Excerpt {
  events: LoggedEvent[];
  hasOlder: boolean;
  hasNewer: boolean;
}

export type ReadPage = (
  query: { order: 'desc' } | { before: number } | { after: number },
) => Promise<EventPage>;

/** The most events that are kept as new ones arrive, because a page may be left open for weeks. */
const MAX_EVENTS = 3000;

const oldestFirst = (backwards: EventPage): LoggedEvent[] => backwards.events.toReversed();

export async function withOlder(held: Excerpt, read: ReadPage): Promise<Excerpt> {
  const page = await read({ before: held.events[0]?.seq ?? 1 });
  return { ...held, events: [...oldestFirst(page), ...held.events], hasOlder: page.next !== null };
}

async function newest(read: ReadPage): Promise<Excerpt> {
  const page = await read({ order: 'desc' });
  return { events: oldestFirst(page), hasOlder: page.next !== null, hasNewer: false };
}

export async function withNewer(held: Excerpt, read: ReadPage): Promise<Excerpt> {
  const last = held.events.at(-1);
  if (!last) return newest(read);
  // The last event is read again. If it is gone, the log has been replaced.
  const page = await read({ after: last.seq - 1 });
  if (!page.events.some(({ seq, id }) => seq === last.seq && id === last.id)) return newest(read);
  const news = page.events.filter(({ seq }) => seq > last.seq);
  const hasNewer = page.next !== null;
  if (news.length === 0 && hasNewer === held.hasNewer) return held;
  const all = [...held.events, ...news];
  const cut = news.length > 0 ? (all.at(-MAX_EVENTS - 1)?.seq ?? 0) : 0;
  return { events: all.filter(({ seq }) => seq > cut), hasOlder: held.hasOlder || cut > 0, hasNewer };
}

/**
 * Returns an excerpt with the event `seq` and its neighbours, or else the newest events. It reuses `held` if it can.
 */
export async function loadAround(
  held: Excerpt | undefined,
  seq: number | undefined,
  read: ReadPage,
): Promise<Excerpt> {
  if (seq === undefined) {
    const next = held && (await withNewer(held, read));
    return next && !next.hasNewer ? next : newest(read);
  }
  if (!held?.events.some((event) => event.seq === seq)) {
    const page = await read({ before: seq + 1 });
    return withNewer({ events: oldestFirst(page), hasOlder: page.next !== null, hasNewer: true }, read);
  }
  if (held.hasOlder && held.events[0]?.seq === seq) return withOlder(held, read);
  return held.hasNewer && held.events.at(-1)?.seq !== seq ? held : withNewer(held, read);
}
