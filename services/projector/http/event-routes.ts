import type { FastifyInstance } from 'fastify';
import * as z from 'zod';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { Name } from '../../../shared/contracts/names.ts';
import { unknownCluster } from '../../../shared/domain/engine/unknown-names.ts';
import type { Clock } from '../../../shared/runtime/clock.ts';
import type { Projection } from '../projector.ts';
import { STREAM } from './admission.ts';
import { EventId, eventStream, startAfter } from './event-stream.ts';
import { HTTP_LIMITS } from './limits.ts';
import { Quota } from './quota.ts';
import { Digits, parseOrThrow, requireCurrent } from './replies.ts';
import type { ServeStream } from './streams.ts';

const { usual, most } = HTTP_LIMITS.page;
const LIMIT = `expected a whole number from 1 to ${most}`;

const PageQuery = z
  .strictObject({
    after: Digits.optional(),
    before: Digits.optional(),
    order: z.enum(['asc', 'desc']).optional(),
    limit: Digits.pipe(z.number().min(1, LIMIT).max(most, LIMIT)).default(usual),
  })
  .transform(({ after, before, order = before === undefined ? 'asc' : 'desc', limit }, context) => {
    if (order === 'asc' && before === undefined) return { after: after ?? 0, limit };
    if (order === 'desc' && after === undefined) return { before: before ?? Infinity, limit };
    context.addIssue('a page goes either forwards (after, order=asc) or backwards (before, order=desc)');
    return z.NEVER;
  });

const StreamQuery = z.strictObject({ after: EventId.optional() });

type MaybeNamed = { Params: { name?: string } };

export function eventRoutes(
  app: FastifyInstance,
  projection: Projection,
  serveStream: ServeStream,
  clock: Clock,
): void {
  const { state, history } = projection;
  const pages = new Quota('pages of events in progress', HTTP_LIMITS.requests);

  for (const path of ['/v1/events', '/v1/clusters/:name/events']) {
    app.get<MaybeNamed>(path, async ({ params, query, admitted }) => {
      const cluster = parseOrThrow(Name.optional(), params.name, 'cluster');
      const range = parseOrThrow(PageQuery, query, 'query');
      await requireCurrent(state);
      if (cluster !== undefined && !state.fleet.clusters.has(cluster))
        throw new QuorateError(unknownCluster(cluster, state.input()).error);
      // Without this check, a caller that polls a recreated log would be told that nothing is new.
      const refusal = range.after === undefined ? undefined : await history.checkReached(range.after);
      if (refusal) throw new QuorateError(refusal.error);
      // The read continues if its caller leaves, so it counts against the quota until it ends.
      const release = pages.take(admitted.caller);
      return history.page({ cluster, ...range, caller: admitted.reader }).finally(release);
    });

    // As with `quorate events --follow`, the cluster need not exist yet.
    app.get<MaybeNamed>(`${path}/stream`, STREAM, async ({ params, query, headers, admitted }, reply) => {
      const cluster = parseOrThrow(Name.optional(), params.name, 'cluster');
      const { after } = parseOrThrow(StreamQuery, query, 'query');
      // A browser that resumes sends its original URL again, so the header takes precedence.
      const resumed = parseOrThrow(
        EventId.optional(),
        headers['last-event-id'] || undefined,
        'Last-Event-ID',
      );
      await requireCurrent(state);
      const start = await startAfter(
        projection,
        resumed ?? after ?? { seq: state.fleet.seq, index: Infinity },
      );
      return serveStream(reply, eventStream(projection, clock, { cluster, caller: admitted.reader }, start));
    });
  }
}
