import { type Agent, type ClientRequest, get as getPlain } from 'node:http';
import { get as getSecure, type RequestOptions } from 'node:https';
import type { SecureContext } from 'node:tls';
import { MEMBER_NAME } from '../../../shared/contracts/certificates.ts';

export const isSecure = (url: string): boolean => url.startsWith('https:');

/** Starts a GET to one of a member's ports. With an agent of its own or none, no proxy setting applies. */
export function get(
  url: string,
  secureContext: SecureContext | undefined,
  options: { agent: Agent | false; signal?: AbortSignal },
): ClientRequest {
  if (!isSecure(url)) return getPlain(url, options);
  return getSecure(url, { ...options, secureContext, servername: MEMBER_NAME } as RequestOptions);
}
