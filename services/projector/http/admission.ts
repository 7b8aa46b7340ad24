import type { IncomingHttpHeaders } from 'node:http';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import { onAbort } from '../../../shared/runtime/abort.ts';
import type { Clock } from '../../../shared/runtime/clock.ts';
import type { Connections } from './connections.ts';
import { objectionToHost, type TokenGuard } from './guard.ts';
import { HTTP_LIMITS, HTTP_TIMING } from './limits.ts';
import { LocalUsers } from './local-user.ts';
import { type HttpCaller, Quota } from './quota.ts';

/** What is known about a request that was admitted. */
interface Admitted {
  caller: HttpCaller;
  /** Aborts when the answer has been sent, or the caller has left. */
  signal: AbortSignal;
  /** Returns why the request would no longer be admitted, for example because its session has ended. */
  objection(): Reason | undefined;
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
  readonly #guard: TokenGuard;
  readonly #connections: Connections;
  readonly #clock: Clock;
  /** Set if no token was given, which is allowed only on loopback. */
  readonly #localUsers: LocalUsers | undefined;

  constructor(guard: TokenGuard, tokenGiven: boolean, connections: Connections, clock: Clock) {
    this.#guard = guard;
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
    const misnamed = this.#localUsers && objectionToHost(headers.host);
    if (misnamed) throw new QuorateError(misnamed);
    if (kind === 'public') return;

    const trusted = this.#guard.objectionTo(headers) && (await this.#trustWithoutToken(request));
    const objection = () => (trusted ? undefined : this.#guard.objectionTo(headers));
    const refusal = objection();
    if (refusal) throw new QuorateError(refusal);

    const id = trusted || (this.#guard.sessionOf(headers) ?? `token ${forwardedFor(headers)}`);
    const caller = { address: socket.remoteAddress ?? '', id };
    request.admitted = { caller, signal, objection };
    if (signal.aborted) return;
    const since = this.#clock.now();
    const giveWay = () => {
      const unread = reply.raw.writableEnded && this.#clock.now() - since >= HTTP_TIMING.unreadMs;
      if (unread) socket.destroy();
      return unread;
    };
    const quota = kind === 'stream' ? this.streams : kind === 'check' ? this.#checks : this.#requests;
    onAbort(signal, quota.take(caller, giveWay));
    onAbort(signal, this.#connections.keep(socket));
  }

  /**
   * Returns an id for a caller that needs no token. The server's own user and root can read its folder anyway. Checks
   * are open to any local user, because monitoring runs as its own. Only Linux reveals a connection's user.
   */
  async #trustWithoutToken({ headers, routeOptions, socket }: FastifyRequest): Promise<string | undefined> {
    if (!this.#localUsers || PROXY_HEADERS.some((name) => name in headers)) return undefined;
    if (routeOptions.config.kind === 'check' || process.platform !== 'linux') return 'local';
    const uid = await this.#localUsers.uidAt(socket);
    return uid === 0 || (uid !== undefined && uid === process.geteuid?.()) ? `user ${uid}` : undefined;
  }
}
