import type { NatsConnection } from 'nats';
import type { Entry } from '../../contracts/log.ts';
import { asBusError, jetStreamCodeOf } from './errors.ts';

const WRONG_LAST_SEQUENCE = [10071, 10164];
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
    if (WRONG_LAST_SEQUENCE.includes(jetStreamCodeOf(error) ?? 0)) return 'conflict';
    throw asBusError(error);
  }
}
