import { createHash } from 'node:crypto';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { Server as TlsServer } from 'node:tls';
import Fastify, { type FastifyInstance, type FastifyRequest } from 'fastify';
import type { Bus } from '../../../shared/bus/bus.ts';
import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import { quote } from '../../../shared/contracts/parse.ts';
import { redact } from '../../../shared/domain/access/redact.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import { RateLimiter } from '../../../shared/runtime/rate.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { type Asset, CONTENT_SECURITY_POLICY } from '../dashboard/assets.ts';
import { toRefusal } from '../failure.ts';
import type { Projection } from '../projector.ts';
import { Admission, CHECK, PUBLIC, STREAM } from './admission.ts';
import { isLoopback, TokenAuth } from './auth.ts';
import { Connections } from './connections.ts';
import { eventRoutes } from './event-routes.ts';
import { HTTP_LIMITS, HTTP_TIMING } from './limits.ts';
import { scrape } from './metrics.ts';
import type { GrantSource } from './people.ts';
import { People } from './people.ts';
import { requireCurrent, sendRefusal } from './replies.ts';
import { Sessions } from './sessions.ts';
import { createStreamServer, type ServeStream } from './streams.ts';
import { Token } from './token.ts';
import { viewRoutes } from './view-routes.ts';
import { ViewFeed } from './view-stream.ts';

/** A certificate with its chain, and its key, in PEM. */
export interface TlsIdentity {
  cert: string;
  key: string;
}

interface HttpOptions {
  address: string;
  /** 0 picks any free port. */
  port: number;
  /** Without a token, the server's own user may read, and others need a token that the server generates. */
  token?: string | undefined;
  assets: Asset[];
  /** The server's folder, which stores a generated token and the sign-outs. */
  dir?: string;
  /** The bus over which servers share their sign-outs. */
  bus?: Bus;
  tls?: TlsIdentity | undefined;
  /** Without it, nobody can sign in with credentials of their own. */
  people?: GrantSource | undefined;
}

const TOKEN_FILE = 'http-token';
const SESSIONS_FILE = 'http-sessions.json';

const HEADERS = {
  'cache-control': 'private, no-cache',
  'content-security-policy': CONTENT_SECURITY_POLICY,
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
  'x-frame-options': 'DENY',
};

const requestPath = ({ url }: FastifyRequest): string => url.split('?', 1)[0] ?? '';

const unknownPath = (request: FastifyRequest): Reason => ({
  code: 'unknown-path',
  message: `there is nothing at ${quote(requestPath(request))}`,
  hint: 'Try /v1/clusters, /v1/hosts, /v1/events or /metrics. See "Routes" in docs/http.md.',
});

const readOnly = ({ method }: FastifyRequest): Reason => ({
  code: 'read-only',
  message: `this server only reads, and has no ${method}`,
  hint: 'Changes go through the CLI, the SDK or NATS.',
});

/** Anyone may call the readiness probe, so it reveals the kind of a fault, but no server's name or paths. */
const withoutDetails = ({ code }: Reason): Reason => ({
  code,
  message: code === 'server-disk-full' ? 'the disk under a server is full' : 'the event log takes no events',
  hint: 'For the details: quorate doctor',
});

function addEtags(app: FastifyInstance): void {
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

const SESSION = '/v1/session';

const TOO_MANY_SIGN_INS: Reason = {
  code: 'rate-limited',
  message: 'these credentials have begun too many sessions',
  hint: 'Try again in two minutes. A program needs no session, and can send its credentials with each request.',
};

function sessionRoutes(app: FastifyInstance, auth: TokenAuth, { clock }: Runtime): void {
  const signIns = new RateLimiter(HTTP_LIMITS.signInRate, clock, () => undefined);
  app.get(SESSION, async (request, reply) => {
    const { verified, reader } = request.admitted;
    if (verified && !signIns.admits(verified.name)) throw new QuorateError(TOO_MANY_SIGN_INS);
    const cookie = await auth.signIn(request, verified);
    if (cookie) reply.header('set-cookie', cookie);
    // The page cannot read its cookie, and needs this header to know whether to offer a sign-out.
    else if (auth.findSession(request.headers)) reply.header('quorate-session', 'open');
    if (reader) reply.header('quorate-person', reader.name);
    return reply.code(204).header('cache-control', 'no-store').send();
  });
  // This declares DELETE as having no body, so that no request's body is ever read.
  app.addHttpMethod('DELETE', { overrideExisting: true });
  app.delete(SESSION, PUBLIC, async (request, reply) =>
    reply
      .header('set-cookie', await auth.signOut(request))
      .code(204)
      .send(),
  );
}

function createApp(
  projection: Projection,
  { address, token, assets, tls, people }: HttpOptions,
  auth: TokenAuth,
  serveStream: ServeStream,
  runtime: Runtime,
): FastifyInstance {
  const { clock, log } = runtime;
  const http = { headersTimeout: HTTP_TIMING.headersMs, connectionsCheckingInterval: HTTP_TIMING.sweepMs };
  const app = Fastify({
    http,
    ...(tls && { https: { ...http, ...tls, handshakeTimeout: HTTP_TIMING.headersMs } }),
    connectionTimeout: HTTP_TIMING.stalledMs,
    requestTimeout: HTTP_TIMING.stalledMs,
    forceCloseConnections: true,
    // The limit is longer than any URL, so that an overlong name reaches validation and is refused as such.
    routerOptions: { ignoreTrailingSlash: true, maxParamLength: 20_000 },
    frameworkErrors: (_, request, reply) => {
      connections.begin(reply);
      sendRefusal(reply.headers(HEADERS), {
        code: 'invalid-request',
        message: `path: ${quote(requestPath(request))} is not a valid URL`,
        hint: 'Write a "%" as "%25".',
      });
    },
  });
  const connections: Connections = new Connections(app.server);
  const admission = new Admission(
    auth,
    new People(people, clock),
    token === undefined && isLoopback(address),
    connections,
    clock,
  );
  addEtags(app);

  app.decorateRequest('admitted');
  app.addHook('onRequest', async (request, reply) => {
    const { method, routeOptions } = request;
    const signal = connections.begin(reply);
    if (signal) {
      reply.headers(HEADERS);
      const served = method === 'GET' || method === 'HEAD' || routeOptions.url === SESSION;
      if (!served) return sendRefusal(reply, readOnly(request));
      await admission.admit(reply, signal);
    }
    if (signal?.aborted !== false) reply.hijack();
  });
  app.setNotFoundHandler((request, reply) => sendRefusal(reply, unknownPath(request)));
  app.setErrorHandler((error, request, reply) => {
    const reason =
      error instanceof QuorateError ? error.toJSON() : toRefusal(error, requestPath(request), log).error;
    // A request that was not admitted has no reader.
    return sendRefusal(reply, redact(request.admitted?.reader, reason));
  });

  const feed = new ViewFeed(projection.state, runtime);
  viewRoutes(app, projection);
  eventRoutes(app, projection, serveStream, clock);
  sessionRoutes(app, auth, runtime);
  app.get('/v1/views/stream', STREAM, async ({ admitted }, reply) =>
    serveStream(reply, feed.source(admitted.reader)),
  );
  app.get('/healthz', PUBLIC, async () => ({ ok: true }));
  app.get('/readyz', PUBLIC, async () => {
    const [fault] = projection.state.input().serverFaults ?? [];
    if (fault) throw new QuorateError(withoutDetails(fault));
    await requireCurrent(projection.state);
    return { ok: true };
  });
  app.get('/metrics', CHECK, async ({ admitted }, reply) => {
    const registry = await scrape(projection, admitted.reader, {
      streams: admission.streams.held,
      connections: connections.open,
    });
    return reply.type(registry.contentType).send(await registry.metrics());
  });
  for (const { path, type, body } of assets)
    app.get(path, PUBLIC, async (_, reply) => reply.type(type).send(body));
  return app;
}

/** Serves a projection, read-only, until the runtime's signal aborts. Throws the system's error if it cannot listen. */
export async function startHttp(
  projection: Projection,
  options: HttpOptions,
  runtime: Runtime,
): Promise<{ port: number; stopped: Promise<unknown>; renewTls(identity: TlsIdentity): void }> {
  const { token: given, dir, bus } = options;
  const token =
    given === undefined
      ? await Token.loadOrGenerate(dir && join(dir, TOKEN_FILE), runtime)
      : new Token(given);
  const sessions = await Sessions.open(token, dir && join(dir, SESSIONS_FILE), runtime);
  const tokenLocation =
    given === undefined
      ? `the file ${TOKEN_FILE} in its --dir`
      : 'its --http-token-file or QUORATE_HTTP_TOKEN';
  const auth = new TokenAuth(token, sessions, tokenLocation);
  const app = createApp(projection, options, auth, createStreamServer(runtime, sessions.changed), runtime);
  await app.listen({ host: options.address, port: options.port });
  const { port } = app.server.address() as AddressInfo;
  const closed = sleep(runtime.clock, Infinity, runtime.signal).then(() => app.close());
  const renewTls = (identity: TlsIdentity) => {
    if (app.server instanceof TlsServer) app.server.setSecureContext(identity);
  };
  return {
    port,
    renewTls,
    stopped: Promise.all([closed, given !== undefined && bus && sessions.share(bus)]),
  };
}
