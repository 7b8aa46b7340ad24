import { createHash } from 'node:crypto';
import type { AddressInfo, Socket } from 'node:net';
import Fastify, { type FastifyInstance, type FastifyRequest } from 'fastify';
import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import { quote } from '../../../shared/contracts/parse.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { type Asset, CONTENT_SECURITY_POLICY } from '../dashboard/assets.ts';
import { failure } from '../failure.ts';
import type { Projection } from '../projector.ts';
import { eventRoutes } from './event-routes.ts';
import { objectionToHost, TokenGuard } from './guard.ts';
import { HTTP_LIMITS, HTTP_TIMING } from './limits.ts';
import { scrape } from './metrics.ts';
import { requireCurrent, sendRefusal } from './replies.ts';
import { Streams } from './streams.ts';
import { viewRoutes } from './view-routes.ts';
import { ViewFeed } from './view-stream.ts';

interface HttpOptions {
  address: string;
  /** 0 for any that is free. */
  port: number;
  /** Without one, whoever can connect may read. */
  token?: string | undefined;
  assets: Asset[];
}

const HEADERS = {
  'cache-control': 'private, no-cache',
  'content-security-policy': CONTENT_SECURITY_POLICY,
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
  'x-frame-options': 'DENY',
};

const pathOf = ({ url }: FastifyRequest): string => url.split('?', 1)[0] ?? '';

const unknownPath = (request: FastifyRequest): Reason => ({
  code: 'unknown-path',
  message: `there is nothing at ${quote(pathOf(request))}`,
  hint: 'Try /v1/clusters, /v1/hosts, /v1/events or /metrics. See "Routes" in docs/http.md.',
});

const readOnly = ({ method }: FastifyRequest): Reason => ({
  code: 'read-only',
  message: `this server only reads, and has no ${method}`,
  hint: 'Changes go through the CLI, the SDK or NATS.',
});

/** Node answers every request that has arrived, and keeps the answers for a peer that reads none of them. */
function limitPipelining(app: FastifyInstance): void {
  const unanswered = new WeakMap<Socket, number>();
  const count = (socket: Socket, by: number) => unanswered.set(socket, (unanswered.get(socket) ?? 0) + by);
  app.addHook('onRequest', async ({ raw: { socket } }, reply) => {
    count(socket, 1);
    reply.raw.once('finish', () => count(socket, -1));
    if ((unanswered.get(socket) ?? 0) <= HTTP_LIMITS.pipelined) return;
    reply.hijack();
    socket.destroy();
  });
}

function tagAnswers(app: FastifyInstance): void {
  app.addHook('onSend', async (request, reply, payload) => {
    if (reply.statusCode !== 200 || !(typeof payload === 'string' || Buffer.isBuffer(payload)))
      return payload;
    const etag = `"${createHash('sha256').update(payload).digest('base64url').slice(0, 22)}"`;
    reply.header('etag', etag);
    if (!request.headers['if-none-match']?.includes(etag)) return payload;
    reply.code(304);
    return '';
  });
}

function createApp(
  projection: Projection,
  { token, assets }: HttpOptions,
  runtime: Runtime,
): FastifyInstance {
  const { clock, log } = runtime;
  const app = Fastify({
    connectionTimeout: HTTP_TIMING.stalledMs,
    requestTimeout: HTTP_TIMING.stalledMs,
    forceCloseConnections: true,
    // Longer than any URL, so that a name that is too long is refused as such.
    routerOptions: { ignoreTrailingSlash: true, maxParamLength: 20_000 },
    frameworkErrors: (_, request, reply) =>
      sendRefusal(reply.headers(HEADERS), {
        code: 'invalid-request',
        message: `path: ${quote(pathOf(request))} is not a valid URL`,
        hint: 'Write a "%" as "%25".',
      }),
  });
  app.server.maxConnections = HTTP_LIMITS.connections;
  limitPipelining(app);
  tagAnswers(app);

  const guard = token === undefined ? undefined : new TokenGuard(token);
  // These say nothing about the fleet. Probes cannot always send a header, and the page has to ask for the token.
  const tokenless = new Set(['/healthz', '/readyz', ...assets.map(({ path }) => path)]);
  function objectionTo(request: FastifyRequest): Reason | undefined {
    const { headers, method, routeOptions } = request;
    if (method !== 'GET' && method !== 'HEAD') return readOnly(request);
    if (!guard) return objectionToHost(headers.host);
    return tokenless.has(routeOptions.url ?? '') ? undefined : guard.objectionTo(headers, clock.wall());
  }
  app.addHook('onRequest', async (request, reply) => {
    const objection = objectionTo(request);
    reply.headers(HEADERS);
    if (objection) return sendRefusal(reply, objection);
  });
  app.setNotFoundHandler((request, reply) => sendRefusal(reply, unknownPath(request)));
  app.setErrorHandler((error, request, reply) =>
    sendRefusal(
      reply,
      error instanceof QuorateError ? error.toJSON() : failure(error, pathOf(request), log).error,
    ),
  );

  const streams = new Streams(runtime);
  const feed = new ViewFeed(projection.mirror, runtime);
  viewRoutes(app, projection);
  eventRoutes(app, projection, streams, clock);
  app.get('/v1/views/stream', async (_, reply) => streams.serve(reply, feed.source));
  app.get('/v1/session', async ({ headers }, reply) => {
    const session = guard?.sessionFor(headers, clock.wall());
    if (session) reply.header('set-cookie', session);
    return reply.code(204).send();
  });
  app.get('/healthz', async () => ({ ok: true }));
  app.get('/readyz', async () => requireCurrent(projection.mirror).then(() => ({ ok: true })));
  app.get('/metrics', async (_, reply) => {
    const registry = await scrape(projection, streams.open);
    return reply.type(registry.contentType).send(await registry.metrics());
  });
  for (const { path, type, body } of assets) app.get(path, async (_, reply) => reply.type(type).send(body));
  return app;
}

/** Serves a projection, read-only, until the runtime's signal aborts. Throws the system's error if it cannot listen. */
export async function startHttp(
  projection: Projection,
  options: HttpOptions,
  runtime: Runtime,
): Promise<{ port: number; stopped: Promise<unknown> }> {
  const app = createApp(projection, options, runtime);
  await app.listen({ host: options.address, port: options.port });
  const { port } = app.server.address() as AddressInfo;
  return { port, stopped: sleep(runtime.clock, Infinity, runtime.signal).then(() => app.close()) };
}
