import type { Entry } from '../contracts/log.ts';
import { TIMING } from '../contracts/timing.ts';
import { Bell } from '../runtime/bell.ts';
import { backoffMs } from '../runtime/random.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { type Bus, BusError } from './bus.ts';

export type TailItem =
  | { kind: 'entry'; entry: Entry }
  /** Reading has begun, or begun again after an outage. The log then ended at `lastSeq`. */
  | { kind: 'opened'; lastSeq: number }
  | { kind: 'outage'; error: BusError }
  /** The log no longer holds what was read from it. What follows starts again from its first entry. */
  | { kind: 'rewound' };

/** Reads the log from `fromSeq` until the signal aborts, through any number of outages. */
export async function* tail(
  bus: Bus,
  fromSeq: number,
  { clock, random, signal }: Omit<Runtime, 'log'>,
  prepare?: () => Promise<void>,
): AsyncGenerator<TailItem> {
  const connected = new Bell(clock);
  const stopListening = bus.onConnect(() => connected.ring());
  let last: Entry | undefined;
  let nextSeq = fromSeq;
  let failures = 0;

  // A log that was recreated, or that lost its unsynced tail, reuses sequences for other events.
  const stillHolds = async (entry: Entry) => (await bus.log.get({ seq: entry.seq }))?.body === entry.body;

  try {
    while (!signal.aborted) {
      const reconnect = connected.listen();
      try {
        await prepare?.();
        const lastSeq = await bus.log.lastSeq();
        if (last && !(await stillHolds(last))) {
          last = undefined;
          nextSeq = 1;
          yield { kind: 'rewound' };
        }
        failures = 0;
        yield { kind: 'opened', lastSeq };
        // A server moves a start that lies past its end back to the end.
        for await (const entry of bus.log.read(Math.min(nextSeq, lastSeq + 1), signal)) {
          if (entry.seq < nextSeq) continue;
          // A fold with a hole in it would be wrong for good, so the server's word on order is checked.
          if (entry.seq > nextSeq && (await bus.log.get({ seq: nextSeq })))
            throw new BusError(`entry ${nextSeq} was skipped`);
          last = entry;
          nextSeq = entry.seq + 1;
          yield { kind: 'entry', entry };
        }
      } catch (error) {
        if (!(error instanceof BusError)) throw error;
        if (signal.aborted) return;
        yield { kind: 'outage', error };
        await reconnect(backoffMs(TIMING.outageBackoff, ++failures, random), signal);
      }
    }
  } finally {
    stopListening();
  }
}
