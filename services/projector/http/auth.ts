import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { isIPv4 } from 'node:net';
import { TLSSocket } from 'node:tls';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { quote } from '../../../shared/contracts/parse.ts';
import { HTTP_TIMING } from './limits.ts';
import type { Person } from './people.ts';
import type { Session, Sessions } from './sessions.ts';
import type { Token } from './token.ts';

export const isLoopback = (address: string): boolean =>
  address === 'localhost' || address === '::1' || (isIPv4(address) && address.startsWith('127.'));

/**
 * Refuses a Host header that is not loopback, against DNS rebinding: any site can make its name resolve to 127.0.0.1.
 * Any port is allowed, for tunnels, and so is a missing header, because browsers always send one.
 */
export function checkHostHeader(header: string | undefined): Reason | undefined {
  if (header === undefined) return undefined;
  const [, bracketed, plain] = /^(?:\[(.+)\]|([^:]+))(?::\d{1,5})?$/.exec(header.toLowerCase()) ?? [];
  if (isLoopback(bracketed ?? plain ?? '')) return undefined;
  return {
    code: 'host-header-refused',
    message: `this server has no token, so it answers only as localhost, and not as ${quote(header)}`,
    hint: 'Use localhost or 127.0.0.1. To serve under another name, as behind a proxy, give it --http-token-file.',
  };
}

type HttpRequest = Pick<IncomingMessage, 'headers' | 'socket'>;

const readBearer = ({ authorization = '' }: IncomingHttpHeaders): string | undefined =>
  /^bearer +(.*)$/i.exec(authorization)?.[1];

/** The dashboard reports its own scheme, because not every proxy does. Of several proxies, the first one counts. */
export const isOverTls = (headers: IncomingHttpHeaders): boolean =>
  headers['quorate-scheme'] === 'https' ||
  /^https\b/i.test(String(headers['x-forwarded-proto'])) ||
  /^[^,]*\bproto="?https\b/i.test(headers.forwarded ?? '');

/** Admits callers that have the token, and browsers that signed in with it and still have a session. */
export class TokenAuth {
  readonly #token: Token;
  readonly #sessions: Sessions;
  /** Where the token can be found. It completes the hint "Use the one in ...". */
  readonly #tokenLocation: string;
  /** The cookie's name depends on the token, because cookies ignore ports and servers may share a machine. */
  readonly #cookieName: string;

  constructor(token: Token, sessions: Sessions, tokenLocation: string) {
    this.#token = token;
    this.#sessions = sessions;
    this.#tokenLocation = tokenLocation;
    this.#cookieName = `quorate-${token.sign('cookie').slice(0, 8)}`;
  }

  check(headers: IncomingHttpHeaders): Reason | undefined {
    const offered = readBearer(headers);
    if (offered !== undefined) {
      if (this.#token.is(offered)) return undefined;
      return {
        code: 'token-wrong',
        message: 'that is not the token of this server',
        hint: `Use the one in ${this.#tokenLocation}.`,
      };
    }
    const session = this.findSession(headers);
    if (session && !session.person) return undefined;
    return {
      code: 'token-required',
      message: `this server asks for the token in ${this.#tokenLocation}`,
      hint: 'Send it as "Authorization: Bearer TOKEN".',
    };
  }

  findSession(headers: IncomingHttpHeaders): Session | undefined {
    return this.#sessions.verify(this.#readCookie(headers));
  }

  /** Returns the session that a request relies on. A request with the token relies on none. */
  findPersonalSession(headers: IncomingHttpHeaders): Session | undefined {
    const session = readBearer(headers) === undefined ? this.findSession(headers) : undefined;
    return session?.person && session;
  }

  /**
   * Returns the `Set-Cookie` value if the request has the token, or the password of `person`. A cookie alone must not
   * renew a session.
   */
  async signIn(request: HttpRequest, person: Person | undefined): Promise<string | undefined> {
    const { headers } = request;
    if (!person && !this.#token.is(readBearer(headers) ?? '')) return undefined;
    const value = await this.#sessions.begin(this.findSession(headers)?.id, person);
    return this.#setCookie(value, HTTP_TIMING.sessionMs, request);
  }

  /** Ends the request's session, if it has one, and returns the `Set-Cookie` value that deletes the cookie. */
  async signOut(request: HttpRequest): Promise<string> {
    await this.#sessions.end(this.#readCookie(request.headers));
    return this.#setCookie('', 0, request);
  }

  #readCookie({ cookie = '' }: IncomingHttpHeaders): string {
    return new RegExp(`(?:^|; *)${this.#cookieName}=([^;]+)`).exec(cookie)?.[1] ?? '';
  }

  /** The cookie has no `Path`, so it applies to the folder of the route that sets it, under any proxy's prefix. */
  #setCookie(value: string, ms: number, { headers, socket }: HttpRequest): string {
    const secure = socket instanceof TLSSocket || isOverTls(headers) ? '; Secure' : '';
    return `${this.#cookieName}=${value}; Max-Age=${ms / 1000}; HttpOnly; SameSite=Strict${secure}`;
  }
}
