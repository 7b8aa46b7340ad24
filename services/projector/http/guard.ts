import { createHash, createHmac, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { isIPv4 } from 'node:net';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { quote } from '../../../shared/contracts/parse.ts';
import { HTTP_TIMING } from './limits.ts';

export const isLoopback = (address: string): boolean =>
  address === 'localhost' || address === '::1' || (isIPv4(address) && address.startsWith('127.'));

/**
 * A page from anywhere can have its own name resolve to 127.0.0.1, but its requests still carry that name.
 * Any port will do, for a tunnel's sake, and so will no header at all, which no browser omits.
 */
export function objectionToHost(header: string | undefined): Reason | undefined {
  if (header === undefined) return undefined;
  const [, bracketed, plain] = /^(?:\[(.+)\]|([^:]+))(?::\d{1,5})?$/.exec(header.toLowerCase()) ?? [];
  if (isLoopback(bracketed ?? plain ?? '')) return undefined;
  return {
    code: 'host-header-refused',
    message: `this server has no token, so it answers only as localhost, and not as ${quote(header)}`,
    hint: 'Use localhost or 127.0.0.1. To serve under another name, as behind a proxy, give it --http-token-file.',
  };
}

const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest();
const isSame = (a: string, b: string): boolean => timingSafeEqual(digestOf(a), digestOf(b));

/**
 * Admits those who have the token, and browsers that have shown it lately. Their cookie is an expiry signed with
 * the token, so it holds at every server that has the same token, and at none once that is changed.
 */
export class TokenGuard {
  readonly #token: string;
  /** Cookies know no ports, and servers with different tokens may share a machine. */
  readonly #cookie: string;

  constructor(token: string) {
    this.#token = token;
    this.#cookie = `quorate-${this.#sign('cookie').slice(0, 8)}`;
  }

  objectionTo({ authorization, cookie = '' }: IncomingHttpHeaders, wall: Date): Reason | undefined {
    const [, offered] = /^bearer +(.*)$/i.exec(authorization ?? '') ?? [];
    if (offered !== undefined) {
      if (isSame(offered, this.#token)) return undefined;
      return {
        code: 'token-wrong',
        message: 'that is not the token of this server',
        hint: 'Use the one in its --http-token-file or QUORATE_HTTP_TOKEN.',
      };
    }
    const [, expiry = '0', signature = ''] =
      new RegExp(`(?:^|; *)${this.#cookie}=(\\d+)\\.(\\w+)`).exec(cookie) ?? [];
    if (isSame(signature, this.#sign(expiry)) && Number(expiry) > wall.getTime()) return undefined;
    return {
      code: 'token-required',
      message: 'this server asks for its token',
      hint: 'Send "Authorization: Bearer TOKEN", with the one in its --http-token-file or QUORATE_HTTP_TOKEN.',
    };
  }

  /**
   * The `Set-Cookie` for a request that was admitted, unless a cookie admitted it, which must not renew itself.
   * It has no `Path`, and so holds beside the route that sets it, whatever prefix a proxy adds.
   */
  sessionFor(headers: IncomingHttpHeaders, wall: Date): string | undefined {
    if (!/^bearer /i.test(headers.authorization ?? '')) return undefined;
    const expiry = String(wall.getTime() + HTTP_TIMING.sessionMs);
    const secure = headers['x-forwarded-proto'] === 'https' ? '; Secure' : '';
    const attributes = `Max-Age=${HTTP_TIMING.sessionMs / 1000}; HttpOnly; SameSite=Strict${secure}`;
    return `${this.#cookie}=${expiry}.${this.#sign(expiry)}; ${attributes}`;
  }

  #sign(text: string): string {
    return createHmac('sha256', this.#token).update(`quorate session ${text}`).digest('hex');
  }
}
