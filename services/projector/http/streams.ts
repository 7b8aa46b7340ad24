import { Readable } from 'node:stream';
import type { FastifyReply } from 'fastify';
import { refuse } from '../../../shared/contracts/errors.ts';
import { childController } from '../../../shared/runtime/abort.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import type { Notifier } from '../../../shared/runtime/notifier.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { toRefusal } from '../failure.ts';
import { HTTP_TIMING } from './limits.ts';

/** Produces the text of a stream, piece by piece, until `signal` aborts. */
export type Source = (signal: AbortSignal) => AsyncIterable<string | Buffer>;

/** Sends a source as the reply. The stream ends when the session that opened it does. */
export type ServeStream = (reply: FastifyReply, source: Source) => FastifyReply;

const failed = (refusal: unknown): string => `event: failed\ndata: ${JSON.stringify(refusal)}\n\n`;

/**
 * Serves server-sent events. A source is asked for its next piece only when the socket has taken the last one, so
 * nothing is queued for a reader that falls behind.
 */
export function createStreamServer({ clock, log, signal }: Runtime, signOuts: Notifier): ServeStream {
  async function endWithSession({ request }: FastifyReply, reading: AbortController): Promise<void> {
    const { admitted, socket } = request;
    while (!reading.signal.aborted && !admitted.recheck())
      await signOuts.listen()(HTTP_TIMING.sweepMs, reading.signal);
    reading.abort();
    // A reader that has stopped reading would never reach the end of the stream, so its socket is closed.
    await sleep(clock, HTTP_TIMING.unreadMs, admitted.signal);
    socket.destroy();
  }

  return (reply, source) => {
    const { method, routeOptions, admitted } = reply.request;
    reply
      .type('text/event-stream; charset=utf-8')
      .headers({ connection: 'close', 'x-accel-buffering': 'no' });
    if (method === 'HEAD' || admitted.signal.aborted) return reply.send(Readable.from([]));

    const reading = childController(signal, admitted.signal);
    void endWithSession(reply, reading);
    async function* pieces() {
      yield `retry: ${HTTP_TIMING.reconnectMs}\n\n`;
      try {
        for await (const piece of source(reading.signal)) {
          if (admitted.recheck()) break;
          yield piece;
        }
        const refusal = admitted.recheck();
        if (refusal) yield failed(refuse(refusal));
      } catch (error) {
        if (reading.signal.aborted || reply.request.socket.destroyed) return;
        yield failed(toRefusal(error, routeOptions.url ?? '', log));
      }
    }
    return reply.send(Readable.from(pieces(), { objectMode: false }));
  };
}
