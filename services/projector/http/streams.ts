import { Readable } from 'node:stream';
import type { FastifyReply } from 'fastify';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { childOf } from '../../../shared/runtime/abort.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { failure } from '../failure.ts';
import { HTTP_LIMITS, HTTP_TIMING } from './limits.ts';

/** The text of a stream, piece by piece. It ends once `signal` has aborted. */
export type Source = (signal: AbortSignal) => AsyncIterable<string>;

/**
 * Serves server-sent events. Nothing is pushed to a reader: its source is asked for the next piece only when the
 * socket has taken the last, so a reader that falls behind costs a position and no queue.
 */
export class Streams {
  readonly #runtime: Runtime;
  #open = 0;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  get open(): number {
    return this.#open;
  }

  serve(reply: FastifyReply, source: Source): FastifyReply {
    if (this.#open >= HTTP_LIMITS.streams) {
      throw new QuorateError({
        code: 'busy',
        message: `the projector holds ${HTTP_LIMITS.streams} streams open`,
        hint: 'Close some, or run another projector.',
      });
    }
    const { method, raw, routeOptions } = reply.request;
    reply
      .type('text/event-stream; charset=utf-8')
      .headers({ connection: 'close', 'x-accel-buffering': 'no' });
    if (method === 'HEAD' || raw.socket.destroyed) return reply.send(Readable.from([]));

    const { log, signal } = this.#runtime;
    const reading = childOf(signal);
    this.#open += 1;
    raw.socket.once('close', () => {
      this.#open -= 1;
      reading.abort();
    });
    async function* pieces() {
      yield `retry: ${HTTP_TIMING.reconnectMs}\n\n`;
      try {
        yield* source(reading.signal);
      } catch (error) {
        if (reading.signal.aborted || raw.socket.destroyed) return;
        yield `event: failed\ndata: ${JSON.stringify(failure(error, routeOptions.url ?? '', log))}\n\n`;
      }
    }
    return reply.send(Readable.from(pieces(), { objectMode: false }));
  }
}
