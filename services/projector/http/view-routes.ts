import type { FastifyInstance } from 'fastify';
import * as z from 'zod';
import { QuorateError } from '../../../shared/contracts/errors.ts';
import { Id, Name } from '../../../shared/contracts/names.ts';
import { At } from '../../../shared/contracts/queries.ts';
import { authorize } from '../../../shared/domain/access/authorize.ts';
import { redact } from '../../../shared/domain/access/redact.ts';
import { allClusters, allHosts } from '../lists.ts';
import { findCluster, findOperation } from '../lookups.ts';
import type { Projection } from '../projector.ts';
import { CHECK } from './admission.ts';
import { HTTP_LIMITS } from './limits.ts';
import { type HttpCaller, Quota } from './quota.ts';
import { Digits, parseOrThrow, requireCurrent, unwrap } from './replies.ts';

const Present = z.strictObject({ minSeq: Digits.optional() });

/** In a query string, an unescaped `+` in a time zone arrives as a space. */
const AtText = z
  .string()
  .transform((text) => (/^\d+$/.test(text) ? Number(text) : text.replace(/ (?=\d\d:\d\d$)/, '+')))
  .pipe(At);

const PresentOrPast = Present.extend({ at: AtText.optional() });

type Named = { Params: { name: string } };

export function viewRoutes(app: FastifyInstance, { state, history }: Projection): void {
  const pastViews = new Quota('past views and operations in progress', HTTP_LIMITS.pastViews);

  /** A replay continues if its caller leaves, so it counts against the quota until it ends. */
  function fromLog<T>(caller: HttpCaller, read: (reader: string) => Promise<T>): Promise<T> {
    const release = pastViews.take(caller);
    return read(`HTTP ${caller.address} ${caller.id}`).finally(release);
  }

  async function currentInput(minSeq = 0) {
    await requireCurrent(state);
    await state.reach(minSeq);
    return state.input();
  }

  const inputFor = (query: unknown) => currentInput(parseOrThrow(Present, query, 'query').minSeq);

  app.get('/v1/clusters', async ({ query, admitted }) => allClusters(await inputFor(query), admitted.reader));

  app.get('/v1/hosts', async ({ query, admitted }) => allHosts(await inputFor(query), admitted.reader));

  app.get<Named>('/v1/clusters/:name', async ({ params, query, admitted }) => {
    const name = parseOrThrow(Name, params.name, 'cluster');
    const { at, minSeq } = parseOrThrow(PresentOrPast, query, 'query');
    const input = await currentInput(minSeq);
    if (at === undefined) return unwrap(findCluster(name, input, admitted.reader)).data;
    const objection = authorize(admitted.reader, { kind: 'past-view' });
    if (objection) throw new QuorateError(objection);
    const past = await fromLog(admitted.caller, (reader) => history.clusterAt(name, at, reader));
    return redact(admitted.reader, unwrap(past).data);
  });

  app.get<Named>('/v1/clusters/:name/health', CHECK, async ({ params, admitted }, reply) => {
    const name = parseOrThrow(Name, params.name, 'cluster');
    const input = await currentInput();
    const { health, available, failureTolerance, summary } = unwrap(
      findCluster(name, input, admitted.reader),
    ).data;
    return reply.code(available ? 200 : 503).send({ name, health, available, failureTolerance, summary });
  });

  app.get<{ Params: { id: string } }>('/v1/operations/:id', async ({ params, query, admitted }) => {
    const id = parseOrThrow(Id, params.id, 'operation');
    const input = await inputFor(query);
    return unwrap(
      await fromLog(admitted.caller, (reader) => findOperation(id, input, history, reader, admitted.reader)),
    ).data;
  });
}
