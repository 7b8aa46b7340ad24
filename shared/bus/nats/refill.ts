import type { NatsConnection } from 'nats';
import type { Entry } from '../../contracts/log.ts';
import { asBusError, isAppendConflict } from './errors.ts';

/** The timeout is long, because each entry of a batch may wait for its own fsync. */
const BATCH_TIMEOUT_MS = 60_000;

/** Appends entries byte for byte, each on condition that it gets its original sequence. The appends are pipelined. */
export async function refill(nats: NatsConnection, entries: Entry[]): Promise<'done' | 'conflict'> {
  const client = nats.jetstream({ timeout: BATCH_TIMEOUT_MS });
  // nats.js omits an expectation of 0, and old servers ignore one, so the returned sequence is checked too.
  const append = async ({ seq, subject, body }: Entry) =>
    (await client.publish(subject, body, { expect: { lastSequence: seq - 1 } })).seq === seq;
  try {
    return (await Promise.all(entries.map(append))).every(Boolean) ? 'done' : 'conflict';
  } catch (error) {
    if (isAppendConflict(error)) return 'conflict';
    throw asBusError(error);
  }
}
