import type { Entry } from '../contracts/log.ts';
import { TIMING } from '../contracts/timing.ts';
import { Notifier } from '../runtime/notifier.ts';
import { backoffMs } from '../runtime/random.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { type Bus, BusError, type EventLog } from './bus.ts';
import { scan } from './scan.ts';

/** With fewer entries than this, reading them all is quicker than setting up a filtered scan. */
const MIN_SCAN_ENTRIES = 1000;

type TailItem =
  | { kind: 'entries'; entries: Entry[] }
  /** Reading has begun, or resumed after an outage. At that moment the log ended at `lastSeq`. */
  | { kind: 'opened'; lastSeq: number }
  | { kind: 'outage'; error: BusError }
  /** The log no longer holds what was read from it. Reading starts again from its first entry. */
  | { kind: 'rewound' };

interface TailOptions {
  /** The default is the start of the log. */
  fromSeq?: number;
  /** Earlier entries on which the reader relies. If the log lacks one of them, it has been rewound. */
  landmarks?: Entry[];
  /** The subjects that the reader needs. Entries on others may be left out, except for the log's last entry. */
  filters?: string[] | undefined;
  /** Runs before each attempt to read the log. */
  prepare?: (() => Promise<void>) | undefined;
}

/** Compares bodies, because a log that was recreated or lost its unsynced tail reuses sequences for other events. */
async function holdsAll(log: EventLog, entries: Entry[]): Promise<boolean> {
  for (const { seq, body } of entries) if ((await log.get({ seq }))?.body !== body) return false;
  return true;
}

/** Yields the entries from `fromSeq` on. `lastSeq` is where the log ends when the read begins. */
async function* readWithoutGaps(log: EventLog, fromSeq: number, lastSeq: number, signal: AbortSignal) {
  let nextSeq = fromSeq;
  // A server moves a start that lies past the end of the log back to the end.
  for await (const batch of log.read(Math.min(fromSeq, lastSeq + 1), signal)) {
    const entries: Entry[] = [];
    for (const entry of batch) {
      if (entry.seq < nextSeq) continue;
      // A fold that misses an entry stays wrong for good, so every gap is checked against the log.
      if (entry.seq > nextSeq && (await log.get({ seq: nextSeq })))
        throw new BusError(`entry ${nextSeq} was skipped`);
      entries.push(entry);
      nextSeq = entry.seq + 1;
    }
    if (entries.length > 0) yield entries;
  }
}

/** Reads the log until the signal aborts, through any number of outages. */
export async function* tail(
  bus: Bus,
  { clock, random, signal }: Omit<Runtime, 'log'>,
  { fromSeq = 1, landmarks = [], filters, prepare }: TailOptions = {},
): AsyncGenerator<TailItem> {
  const connected = new Notifier(clock);
  const stopListening = bus.onConnect(() => connected.notify());
  let reliedOn = landmarks;
  let nextSeq = fromSeq;
  let failures = 0;

  async function* readBatches(seq: number, lastSeq: number): AsyncGenerator<Entry[]> {
    const scans = filters && lastSeq - seq >= MIN_SCAN_ENTRIES;
    if (scans) yield* scan(bus.log, filters, { fromSeq: seq, toSeq: lastSeq - 1 }, signal);
    yield* readWithoutGaps(bus.log, scans ? lastSeq : seq, lastSeq, signal);
  }

  try {
    while (!signal.aborted) {
      const reconnect = connected.listen();
      let openedAt = Infinity;
      try {
        await prepare?.();
        const lastSeq = await bus.log.lastSeq();
        if (!(await holdsAll(bus.log, reliedOn))) {
          reliedOn = [];
          nextSeq = 1;
          yield { kind: 'rewound' };
        }
        openedAt = clock.now();
        yield { kind: 'opened', lastSeq };
        for await (const entries of readBatches(nextSeq, lastSeq)) {
          reliedOn = entries.slice(-1);
          nextSeq = (reliedOn[0]?.seq ?? 0) + 1;
          failures = 0;
          yield { kind: 'entries', entries };
        }
      } catch (error) {
        if (!(error instanceof BusError)) throw error;
        if (signal.aborted) return;
        // An idle log yields no entries, so a read that has lasted a while also resets the backoff.
        if (clock.now() - openedAt >= TIMING.outageBackoff.maxMs) failures = 0;
        yield { kind: 'outage', error };
        await reconnect(backoffMs(TIMING.outageBackoff, ++failures, random), signal);
      }
    }
  } finally {
    stopListening();
  }
}
