import { once } from 'node:events';
import { type Agent, type ClientRequest, get as getPlain, type IncomingMessage } from 'node:http';
import { get as getSecure, type RequestOptions } from 'node:https';
import { createConnection, type Socket } from 'node:net';
import { connect, type SecureContext, TLSSocket } from 'node:tls';
import { MEMBER_NAME } from '../../../shared/contracts/certificates.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';

/** etcd's metrics are the longest text that is read. Anything far longer is not etcd's. */
const TEXT_CHARS = 4 * 1024 * 1024;

export const isSecure = (url: string): boolean => url.startsWith('https:');

/** Starts a GET to one of a member's ports. With an agent of its own or none, no proxy setting applies. */
export function get(
  url: string,
  secureContext: SecureContext | undefined,
  options: { agent: Agent | false; signal?: AbortSignal; headers?: Record<string, string> },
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

/** The body of one answer from a member's port, on a connection of its own. */
export async function textAt(url: string, secureContext: SecureContext | undefined): Promise<string> {
  const signal = AbortSignal.timeout(TIMING.probeTimeoutMs);
  const response = await new Promise<IncomingMessage>((resolve, reject) =>
    get(url, secureContext, { agent: false, signal }).on('response', resolve).on('error', reject),
  );
  let text = '';
  for await (const chunk of response) {
    text += chunk;
    if (text.length > TEXT_CHARS) throw new Error(`${url} answers at too great a length`);
  }
  return text;
}

/** The names in the certificate of a member's client port. It throws unless the context's CA has signed that. */
export async function certificateNamesAt(url: string, secureContext: SecureContext): Promise<string> {
  const socket = await dial(url, secureContext, AbortSignal.timeout(TIMING.probeTimeoutMs));
  const names = socket instanceof TLSSocket ? socket.getPeerX509Certificate()?.subjectAltName : undefined;
  socket.destroy();
  return names ?? '';
}
