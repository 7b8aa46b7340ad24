import type { JsMsg } from 'nats';
import type { Entry } from '../../contracts/log.ts';
import { BusError } from '../bus.ts';

/** What is held for a reader that is slow to take it. */
export const HELD_AT_MOST = 20_000;

/** Gathers a consumer's messages into batches. Iterating over them one by one costs more than receiving them. */
export class Batcher {
  /** All that the consumer has for the entries before this one has arrived. */
  nextSeq: number;
  /** It has had to drop entries, from `nextSeq` on, and has thereby ended its consumer. */
  overflowed = false;
  #entries: Entry[] = [];
  #delivered = 0;
  #wake: (() => void) | undefined;

  constructor(fromSeq: number) {
    this.nextSeq = fromSeq;
  }

  /** The client ends a consumer whose callback throws. */
  put(message: JsMsg): void {
    this.overflowed ||= this.#entries.length >= HELD_AT_MOST;
    if (this.overflowed) throw new BusError('the reader is behind');
    const { deliverySequence, streamSequence: seq } = message.info;
    if (deliverySequence !== this.#delivered + 1) throw new BusError('a message was lost on the way');
    this.#delivered += 1;
    this.nextSeq = seq + 1;
    if (this.#entries.push({ seq, subject: message.subject, body: message.string() }) === 1) this.#wake?.();
  }

  /** Gives what has arrived, until the consumer has closed, and then throws the error that closed it, if any. */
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
