import type { JsMsg } from 'nats';
import type { Entry } from '../../contracts/log.ts';
import { BusError } from '../bus.ts';

/** The most entries that are buffered for a slow reader. */
export const MAX_BUFFERED = 20_000;

/** Collects a consumer's messages into batches, because iterating over them singly costs more than receiving them. */
export class Batcher {
  /** Every entry that the consumer has before this sequence has arrived. */
  nextSeq: number;
  /** Whether the buffer filled up, which drops the entries from `nextSeq` on and ends the consumer. */
  overflowed = false;
  #entries: Entry[] = [];
  #delivered = 0;
  #wake: (() => void) | undefined;

  constructor(fromSeq: number) {
    this.nextSeq = fromSeq;
  }

  /** Buffers a message. It throws to end the consumer, which nats.js does when a callback throws. */
  put(message: JsMsg): void {
    this.overflowed ||= this.#entries.length >= MAX_BUFFERED;
    if (this.overflowed) throw new BusError('the reader is behind');
    const { deliverySequence, streamSequence: seq } = message.info;
    if (deliverySequence !== this.#delivered + 1) throw new BusError('a message was lost on the way');
    this.#delivered += 1;
    this.nextSeq = seq + 1;
    if (this.#entries.push({ seq, subject: message.subject, body: message.string() }) === 1) this.#wake?.();
  }

  /** Yields batches until the consumer has closed, and then throws the error that closed it, if any. */
  async *until(closed: Promise<unknown>): AsyncGenerator<Entry[]> {
    let end: { error: unknown } | undefined;
    void closed.then((error) => {
      end = { error };
      this.#wake?.();
    });
    while (this.#entries.length > 0 || !end) {
      if (this.#entries.length > 0) yield this.#entries.splice(0);
      else {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
      }
    }
    if (end.error && !this.overflowed) throw end.error;
  }
}
