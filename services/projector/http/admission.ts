import type { IncomingHttpHeaders } from 'node:http';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import { onAbort } from '../../../shared/runtime/abort.ts';
import type { Clock } from '../../../shared/runtime/clock.ts';
import { checkHostHeader, type TokenAuth } from './auth.ts';
import type { Connections } from './connections.ts';
import { HTTP_LIMITS, HTTP_TIMING } from './limits.ts';
import { LocalUsers } from './local-user.ts';
import { type HttpCaller, Quota } from './quota.ts';

/** What is known about a request that was admitted. */
interface Admitted {
  caller: HttpCaller;
  /** Aborts when the answer has been sent, or the caller has left. */
  signal: AbortSignal;
  /** Returns why the request would no longer be admitted, for example because its session has ended. */
  recheck(): Reason | undefined;
}

declare module 'fastify' {
  interface FastifyRequest {
    /** This is set before any route runs, except for `public` routes. */
    admitted: Admitted;
  }
  interface FastifyContextConfig {
    /**
     * `public` routes reveal nothing about the fleet, and need no token and no quota, because probes cannot always send
     * a header and the page must load to ask for the token. `check` routes are for monitoring.
     */
    kind?: 'public' | 'check' | 'stream';
  }
}

/** The options of each kind of route. */
export const PUBLIC = { config: { kind: 'public' } } as const;
export const CHECK = { config: { kind: 'check' } } as const;
export const STREAM = { config: { kind: 'stream' } } as const;

const PROXY_HEADERS = [
  'forwarded',
  'via',
  'x-forwarded-for',
  'x-forwarded-host',
  'x-forwarded-proto',
  'x-real-ip',
];

/** Returns the client address that the nearest proxy added. A false one only divides its sender's own quota. */
const forwardedFor = (headers: IncomingHttpHeaders): string =>
  String(headers['x-forwarded-for'] ?? '')
    .split(',')
    .at(-1)
    ?.trim() ?? '';

/** Decides who may read, and counts each caller's open requests against its quotas. */
export class Admission {
  readonly streams = new Quota('open streams', HTTP_LIMITS.streams);
  readonly #checks = new Quota('open health checks and scrapes', HTTP_LIMITS.checks);
  readonly #requests = new Quota('open requests', HTTP_LIMITS.requests);
  readonly #auth: TokenAuth;
  readonly #connections: Connections;
  readonly #clock: Clock;
  /** Set if no token was given, which is allowed only on loopback. */
  readonly #localUsers: LocalUsers | undefined;

  constructor(auth: TokenAuth, tokenGiven: boolean, connections: Connections, clock: Clock) {
    this.#auth = auth;
    this.#connections = connections;
    this.#clock = clock;
    this.#localUsers = tokenGiven ? undefined : new LocalUsers();
  }

  /**
   * Throws the reason if the request is refused. Otherwise the request counts against a quota until `signal` aborts.
   */
  async admit(reply: FastifyReply, signal: AbortSignal): Promise<void> {
    const { request } = reply;
    const { headers, socket } = request.raw;
    const { kind } = request.routeOptions.config;
    const hostRefusal = this.#localUsers && checkHostHeader(headers.host);
    if (hostRefusal) throw new QuorateError(hostRefusal);
    if (kind === 'public') return;

    const trusted = this.#auth.check(headers) && (await this.#trustWithoutToken(request));
    const recheck = () => (trusted ? undefined : this.#auth.check(headers));
    const refusal = recheck();
    if (refusal) throw new QuorateError(refusal);

    const id = trusted || (this.#auth.findSession(headers) ?? `token ${forwardedFor(headers)}`);
    const caller = { address: socket.remoteAddress ?? '', id };
    request.admitted = { caller, signal, recheck };
    if (signal.aborted) return;
    const since = this.#clock.now();
    const tryEvict = () => {
      const unread = reply.raw.writableEnded && this.#clock.now() - since >= HTTP_TIMING.unreadMs;
      if (unread) socket.destroy();
      return unread;
    };
    const quota = kind ? { stream: this.streams, check: this.#checks }[kind] : this.#requests;
    onAbort(signal, quota.take(caller, tryEvict));
    onAbort(signal, this.#connections.protect(socket));
  }

  /**
   * Returns an id for a caller that needs no token. The server's own user and root can read its folder anyway. Checks
   * are open to any local user, because monitoring runs as its own. Only Linux reveals a connection's user.
   */
  async #trustWithoutToken({ headers, routeOptions, socket }: FastifyRequest): Promise<string | undefined> {
    if (!this.#localUsers || PROXY_HEADERS.some((name) => name in headers)) return undefined;
    if (routeOptions.config.kind === 'check' || process.platform !== 'linux') return 'local';
    const uid = await this.#localUsers.findPeerUid(socket);
    return uid === 0 || (uid !== undefined && uid === process.geteuid?.()) ? `user ${uid}` : undefined;
  }
}
