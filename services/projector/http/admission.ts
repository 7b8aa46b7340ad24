import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { TLSSocket } from 'node:tls';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { QuorateError, type Reason } from '../../../shared/contracts/errors.ts';
import { authorize } from '../../../shared/domain/access/authorize.ts';
import type { Reader } from '../../../shared/domain/access/scope.ts';
import { onAbort } from '../../../shared/runtime/abort.ts';
import type { Clock } from '../../../shared/runtime/clock.ts';
import { checkHostHeader, isLoopback, isOverTls, type TokenAuth } from './auth.ts';
import type { Connections } from './connections.ts';
import { HTTP_LIMITS, HTTP_TIMING } from './limits.ts';
import { LocalUsers } from './local-user.ts';
import type { People, Person } from './people.ts';
import { readBasicLogin } from './people.ts';
import { type HttpCaller, Quota } from './quota.ts';
import { unwrap } from './replies.ts';

/** What is known about a request that was admitted. */
interface Admitted {
  caller: HttpCaller;
  /** The grant that limits the answer. It is undefined for the token and for a trusted local user, who see everything. */
  reader: Reader;
  /** Set if the request itself has a person's password, and may therefore begin a session. */
  verified?: Person | undefined;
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

const isProxied = (headers: IncomingHttpHeaders): boolean => PROXY_HEADERS.some((name) => name in headers);

/** Whether a request has crossed no network in the clear: it has TLS, or it comes from this machine or its TLS proxy. */
export function isConfidential({ headers, socket }: Pick<IncomingMessage, 'headers' | 'socket'>): boolean {
  if (socket instanceof TLSSocket) return true;
  const address = (socket.remoteAddress ?? '').replace(/^::ffff:/, '');
  return isLoopback(address) && (!isProxied(headers) || isOverTls(headers));
}

const TLS_REQUIRED: Reason = {
  code: 'tls-required',
  message: "this server takes a person's credentials only over TLS or on loopback",
  hint: 'Give the server --http-cert and --http-key. The password has crossed the network in the clear, so rotate it.',
};

type Identity = Omit<Admitted, 'caller' | 'signal'> & { id: string };

/** Decides who may read, and counts each caller's open requests against its quotas. */
export class Admission {
  readonly streams = new Quota('open streams', HTTP_LIMITS.streams);
  readonly #checks = new Quota('open health checks and scrapes', HTTP_LIMITS.checks);
  readonly #requests = new Quota('open requests', HTTP_LIMITS.requests);
  readonly #auth: TokenAuth;
  readonly #people: People;
  readonly #connections: Connections;
  readonly #clock: Clock;
  /** Set if the server listens on loopback and was given no token. */
  readonly #localUsers: LocalUsers | undefined;

  constructor(
    auth: TokenAuth,
    people: People,
    trustsLocalUsers: boolean,
    connections: Connections,
    clock: Clock,
  ) {
    this.#auth = auth;
    this.#people = people;
    this.#connections = connections;
    this.#clock = clock;
    this.#localUsers = trustsLocalUsers ? new LocalUsers() : undefined;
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

    // The dashboard sends a password only after it has seen this header.
    if (this.#people.canSignIn && isConfidential(request)) reply.header('quorate-credentials', 'accepted');
    const { id, ...identity } = this.#identifyPerson(request) ?? (await this.#identifyByToken(request));
    const route = request.routeOptions.url;
    const { name: cluster } = request.params as { name?: string };
    const objection = route !== undefined && authorize(identity.reader, { kind: 'route', route, cluster });
    if (objection) throw new QuorateError(objection);
    const caller = { address: socket.remoteAddress ?? '', id };
    request.admitted = { ...identity, caller, signal };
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

  /** Returns undefined if the request has neither a person's password nor their session. Throws if it is refused. */
  #identifyPerson(request: FastifyRequest): Identity | undefined {
    const { headers } = request;
    const login = readBasicLogin(headers);
    if (login && !isConfidential(request)) throw new QuorateError(TLS_REQUIRED);
    const verified = login && unwrap(this.#people.verify(login)).person;
    const person = verified ?? this.#auth.findPersonalSession(headers)?.person;
    if (!person) return undefined;
    const recheck = () => {
      const now = this.#people.identify(person);
      if (!now.ok) return now.error;
      return verified || this.#auth.findSession(headers) ? undefined : this.#auth.check(headers);
    };
    return {
      id: `person ${person.name}`,
      reader: unwrap(this.#people.identify(person)).caller,
      verified,
      recheck,
    };
  }

  async #identifyByToken(request: FastifyRequest): Promise<Identity> {
    const { headers } = request;
    const trusted = this.#auth.check(headers) && (await this.#trustWithoutToken(request));
    const recheck = () => (trusted ? undefined : this.#auth.check(headers));
    const refusal = recheck();
    if (refusal) throw new QuorateError(refusal);
    const id = trusted || (this.#auth.findSession(headers)?.id ?? `token ${forwardedFor(headers)}`);
    return { id, reader: undefined, recheck };
  }

  /**
   * Returns an id for a caller that needs no token. The server's own user and root can read its folder anyway. Checks
   * are open to any local user, because monitoring runs as its own. Only Linux reveals a connection's user.
   */
  async #trustWithoutToken({ headers, routeOptions, socket }: FastifyRequest): Promise<string | undefined> {
    if (!this.#localUsers || isProxied(headers)) return undefined;
    if (routeOptions.config.kind === 'check' || process.platform !== 'linux') return 'local';
    const uid = await this.#localUsers.findPeerUid(socket);
    return uid === 0 || (uid !== undefined && uid === process.geteuid?.()) ? `user ${uid}` : undefined;
  }
}
