import type { Entry } from '../contracts/log.ts';
import { BusError, type EventLog } from './bus.ts';

export interface Span {
  fromSeq: number;
  /** Inclusive. The log must have reached it. */
  toSeq: number;
}

/** A filtered read cannot tell that it has ended, so the log is asked first where that is. */
async function* scanOne(log: EventLog, filter: string, { fromSeq, toSeq }: Span, signal: AbortSignal) {
  const endSeq = Math.min(toSeq, (await log.get({ subject: filter }))?.seq ?? 0);
  if (endSeq < fromSeq) return;
  for await (const entries of log.read(fromSeq, signal, filter)) {
    const within = entries.filter(({ seq }) => seq >= fromSeq && seq <= toSeq);
    if (within.length > 0) yield within;
    if (entries.some(({ seq }) => seq >= endSeq)) return;
  }
  throw new BusError('reading was stopped');
}

/**
 * The entries of a span that match one of `filters`, which must not overlap, in order and in batches. Each filter has
 * a read of its own, since nats-server 2.9 takes only one.
 */
export async function* scan(
  log: EventLog,
  filters: string[],
  span: Span,
  signal: AbortSignal,
): AsyncGenerator<Entry[]> {
  const readers = filters.map((filter) => ({
    source: scanOne(log, filter, span, signal),
    held: [] as Entry[],
  }));
  try {
    for (let open = readers; ; ) {
      const hungry = open.filter(({ held }) => held.length === 0);
      await Promise.all(hungry.map(async (it) => (it.held = (await it.source.next()).value ?? [])));
      open = open.filter(({ held }) => held.length > 0);
      if (open.length === 0) return;
      // Beyond this, some reader may yet bring an earlier entry.
      const sureSeq = Math.min(...open.map(({ held }) => held.at(-1)?.seq ?? 0));
      const sure = open.flatMap(({ held }) =>
        held.splice(0, held.findLastIndex(({ seq }) => seq <= sureSeq) + 1),
      );
      yield sure.sort((a, b) => a.seq - b.seq);
    }
  } finally {
    for (const { source } of readers) void source.return();
  }
}
