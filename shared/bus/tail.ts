import type { Entry } from '../contracts/log.ts';
import { TIMING } from '../contracts/timing.ts';
import { Notifier } from '../runtime/notifier.ts';
import { backoffMs } from '../runtime/random.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { type Bus, BusError, type EventLog } from './bus.ts';
import { scan } from './scan.ts';

/** Fewer entries than this are read sooner than a scan is set up. */
const WORTH_A_SCAN = 1000;

type TailItem =
  | { kind: 'entries'; entries: Entry[] }
  /** Reading has begun, or begun again after an outage. The log then ended at `lastSeq`. */
  | { kind: 'opened'; lastSeq: number }
  | { kind: 'outage'; error: BusError }
  /** The log no longer holds what was read from it. What follows starts again from its first entry. */
  | { kind: 'rewound' };

interface TailOptions {
  /** The default is the start of the log. */
  fromSeq?: number;
  /** Entries before that, on which the reader relies. If the log lacks one, it has been rewound. */
  landmarks?: Entry[];
  /** The subjects that matter to the reader. Entries on others may be left out, but never the log's last. */
  filters?: string[] | undefined;
  /** Runs before each attempt to read the log. */
  prepare?: (() => Promise<void>) | undefined;
}

/** A log that was recreated, or that lost its unsynced tail, reuses sequences for other events. */
async function holdsAll(log: EventLog, entries: Entry[]): Promise<boolean> {
  for (const { seq, body } of entries) if ((await log.get({ seq }))?.body !== body) return false;
  return true;
}

/** The entries from `fromSeq` on, in a log that ends at `lastSeq`. */
async function* readOn(log: EventLog, fromSeq: number, lastSeq: number, signal: AbortSignal) {
  let nextSeq = fromSeq;
  // A server moves a start that lies past its end back to the end.
  for await (const batch of log.read(Math.min(fromSeq, lastSeq + 1), signal)) {
    const entries: Entry[] = [];
    for (const entry of batch) {
      if (entry.seq < nextSeq) continue;
      // A fold with a hole in it would be wrong for good, so the server's word on order is checked.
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

  async function* batchesUpFrom(seq: number, lastSeq: number): AsyncGenerator<Entry[]> {
    const scans = filters && lastSeq - seq >= WORTH_A_SCAN;
    if (scans) yield* scan(bus.log, filters, { fromSeq: seq, toSeq: lastSeq - 1 }, signal);
    yield* readOn(bus.log, scans ? lastSeq : seq, lastSeq, signal);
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
        for await (const entries of batchesUpFrom(nextSeq, lastSeq)) {
          reliedOn = entries.slice(-1);
          nextSeq = (reliedOn[0]?.seq ?? 0) + 1;
          failures = 0;
          yield { kind: 'entries', entries };
        }
      } catch (error) {
        if (!(error instanceof BusError)) throw error;
        if (signal.aborted) return;
        // An idle log gives no entries, so a read that has lasted also shows that the last outage was over.
        if (clock.now() - openedAt >= TIMING.outageBackoff.maxMs) failures = 0;
        yield { kind: 'outage', error };
        await reconnect(backoffMs(TIMING.outageBackoff, ++failures, random), signal);
      }
    }
  } finally {
    stopListening();
  }
}
