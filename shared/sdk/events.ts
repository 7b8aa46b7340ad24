import { tail } from '../bus/tail.ts';
import { QuorateError } from '../contracts/errors.ts';
import { flattenEntry, type LoggedEvent } from '../contracts/log.ts';
import { subjects } from '../contracts/subjects.ts';
import { TIMING } from '../contracts/timing.ts';
import { childController } from '../runtime/abort.ts';
import type { Channel } from './channel.ts';
import { logRewound, readEventPages } from './event-pages.ts';

export interface EventsOptions {
  /** Limits the events to those of this cluster. */
  cluster?: string | undefined;
  /** The first sequence to read. The default is the start of the log. */
  fromSeq?: number | undefined;
  /** Keeps yielding new events, through any outage. By default, reading stops where the log ended at the call. */
  follow?: boolean | undefined;
  signal?: AbortSignal | undefined;
}

const MAX_RECENT_IDS = 10_000;

/** Returns false for a duplicate of a recent event, since anyone can publish a copy of one. */
function isNew({ id }: LoggedEvent, recent: Set<string>): boolean {
  if (recent.has(id)) return false;
  recent.add(id);
  const [oldest = id] = recent;
  if (recent.size > MAX_RECENT_IDS) recent.delete(oldest);
  return true;
}

export async function* readEvents(
  channel: Channel,
  options: EventsOptions,
): AsyncGenerator<LoggedEvent, void> {
  const { bus, clock, random, closed } = channel;
  const { cluster, follow, signal } = options;
  const fromSeq = Math.max(1, options.fromSeq ?? 1);
  const filters = cluster === undefined ? undefined : subjects.clusterEventFilters(cluster);
  const reading = childController(signal, closed);
  const recent = new Set<string>();
  let endSeq: number | undefined;
  let nextSeq = fromSeq;
  let outageSince: number | undefined;
  try {
    for await (const item of tail(bus, { clock, random, signal: reading.signal }, { fromSeq, filters })) {
      switch (item.kind) {
        case 'opened':
          endSeq ??= follow ? Infinity : item.lastSeq;
          if (endSeq < fromSeq) return;
          break;
        case 'entries':
          // Only entries end an outage, since a log may report its last sequence and still be unreadable.
          outageSince = undefined;
          for (const entry of item.entries) {
            if (entry.seq > (endSeq ?? Infinity)) return;
            yield* flattenEntry(entry).filter(
              (event) =>
                (!cluster || ('cluster' in event && event.cluster === cluster)) && isNew(event, recent),
            );
            reading.signal.throwIfAborted();
            if (entry.seq === endSeq) return;
            nextSeq = entry.seq + 1;
          }
          break;
        case 'outage':
          // A caller that is confined to some clusters gets no consumer.
          if (item.error.refusal?.code === 'forbidden') {
            const rest = { cluster, fromSeq: nextSeq, follow: follow ?? false, signal: reading.signal };
            for await (const event of readEventPages(channel, rest)) if (isNew(event, recent)) yield event;
            return;
          }
          if (item.error.refusal) throw new QuorateError(item.error.refusal);
          outageSince ??= clock.now();
          if (follow || clock.now() - outageSince < TIMING.commandPatienceMs) break;
          throw new QuorateError({
            code: 'unreachable',
            message: `the event log cannot be read (${item.error.message})`,
            hint: 'Check that "quorate server" runs on this bus.',
          });
        case 'rewound':
          throw logRewound();
      }
    }
    reading.signal.throwIfAborted();
  } finally {
    reading.abort();
  }
}
