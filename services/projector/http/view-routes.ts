import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import { Id, Name } from '../../../shared/contracts/names.ts';
import { At } from '../../../shared/contracts/queries.ts';
import { allClusters, allHosts } from '../lists.ts';
import { findCluster, findOperation } from '../lookups.ts';
import type { Projection } from '../projector.ts';
import { accepted, Digits, parsed, requireCurrent } from './replies.ts';

const Present = z.strictObject({ minSeq: Digits.optional() });

/** In a query, a `+` that was not escaped arrives as a space. */
const AtText = z
  .string()
  .transform((text) => (/^\d+$/.test(text) ? Number(text) : text.replace(/ (?=\d\d:\d\d$)/, '+')))
  .pipe(At);

const PresentOrPast = Present.extend({ at: AtText.optional() });

type Named = { Params: { name: string } };

export function viewRoutes(app: FastifyInstance, { mirror, history }: Projection): void {
  async function worldAt({ minSeq = 0 }: z.infer<typeof Present>) {
    await requireCurrent(mirror);
    await mirror.reach(minSeq);
    return mirror.world();
  }

  app.get('/v1/clusters', async ({ query }) => allClusters(await worldAt(parsed(Present, query, 'query'))));

  app.get('/v1/hosts', async ({ query }) => allHosts(await worldAt(parsed(Present, query, 'query'))));

  app.get<Named>('/v1/clusters/:name', async ({ params, query }) => {
    const name = parsed(Name, params.name, 'cluster');
    const { at, minSeq } = parsed(PresentOrPast, query, 'query');
    const world = await worldAt({ minSeq });
    return accepted(at === undefined ? findCluster(name, world) : await history.clusterAt(name, at)).data;
  });

  app.get<Named>('/v1/clusters/:name/health', async ({ params }, reply) => {
    const name = parsed(Name, params.name, 'cluster');
    const { health, available, failureTolerance, summary } = accepted(
      findCluster(name, await worldAt({})),
    ).data;
    return reply.code(available ? 200 : 503).send({ name, health, available, failureTolerance, summary });
  });

  app.get<{ Params: { id: string } }>('/v1/operations/:id', async ({ params, query }) => {
    const id = parsed(Id, params.id, 'operation');
    return accepted(await findOperation(id, await worldAt(parsed(Present, query, 'query')), history)).data;
  });
}
