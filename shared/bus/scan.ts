import type { Entry } from '../contracts/log.ts';
import { BusError, type EventLog } from './bus.ts';

export interface Span {
  fromSeq: number;
  /** The last sequence to include. The log must have reached it. */
  toSeq: number;
}

/** A filtered read cannot tell that it has reached the end, so this first asks for the last matching entry. */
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
 * Yields the entries of a span that match one of `filters`, in order and in batches. The filters must not overlap. Each
 * is read separately, because nats-server 2.9 allows only one filter for each consumer.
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
      const drained = open.filter(({ held }) => held.length === 0);
      await Promise.all(drained.map(async (it) => (it.held = (await it.source.next()).value ?? [])));
      open = open.filter(({ held }) => held.length > 0);
      if (open.length === 0) return;
      // Entries after this sequence must wait, because another reader may still deliver an earlier one.
      const safeSeq = Math.min(...open.map(({ held }) => held.at(-1)?.seq ?? 0));
      const ready = open.flatMap(({ held }) =>
        held.splice(0, held.findLastIndex(({ seq }) => seq <= safeSeq) + 1),
      );
      yield ready.sort((a, b) => a.seq - b.seq);
    }
  } finally {
    for (const { source } of readers) void source.return();
  }
}
