import { once } from 'node:events';
import { type Agent, type ClientRequest, get as getPlain } from 'node:http';
import { get as getSecure, type RequestOptions } from 'node:https';
import { createConnection, type Socket } from 'node:net';
import { connect, type SecureContext } from 'node:tls';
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

/**
 * Connects to a member's client port for HTTP/2, and closes the socket when `signal` aborts. TLS is set up only once the port
 * has accepted, since an etcd that is starting refuses hundreds of tries.
 */
export async function dial(
  url: string,
  secureContext: SecureContext | undefined,
  signal: AbortSignal,
): Promise<Socket> {
  const { hostname, port } = new URL(url);
  const socket = createConnection({
    host: hostname.replace(/^\[|\]$/g, ''),
    port: Number(port || (isSecure(url) ? 443 : 80)),
    noDelay: true,
    signal,
  }).on('error', Boolean);
  await once(socket, 'connect');
  if (!isSecure(url)) return socket;
  const secure = connect({ socket, secureContext, servername: MEMBER_NAME, ALPNProtocols: ['h2'] });
  await once(secure.on('error', Boolean), 'secureConnect', { signal });
  return secure;
}
