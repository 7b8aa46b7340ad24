import { once } from 'node:events';
import { type Agent, type ClientRequest, get as getPlain, type IncomingMessage } from 'node:http';
import { get as getSecure, type RequestOptions } from 'node:https';
import { checkServerIdentity, connect, type PeerCertificate, type SecureContext } from 'node:tls';
import { MEMBER_NAME } from '../../../shared/contracts/certificates.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { ignore } from '../../../shared/runtime/ignore.ts';

/** etcd's metrics are the longest text that is read. A far longer one does not come from etcd. */
const TEXT_CHARS = 4 * 1024 * 1024;

export const isSecure = (url: string): boolean => url.startsWith('https:');

/** A certificate from Quorate has one name for all members. That of an imported member names the host that is dialled. */
export const acceptsMemberAt =
  (url: string) =>
  (_: string, certificate: PeerCertificate): Error | undefined =>
    checkServerIdentity(MEMBER_NAME, certificate) &&
    checkServerIdentity(parseHostPort(url).host, certificate);

/** Starts a GET request to one of a member's ports. It never uses Node's global agent, so no proxy setting applies. */
export function get(
  url: string,
  secureContext: SecureContext | undefined,
  options: { agent: Agent | false; signal?: AbortSignal; headers?: Record<string, string> },
): ClientRequest {
  if (!isSecure(url)) return getPlain(url, options);
  return getSecure(url, {
    ...options,
    secureContext,
    servername: MEMBER_NAME,
    checkServerIdentity: acceptsMemberAt(url),
  } as RequestOptions);
}

export function parseHostPort(url: string): { host: string; port: number } {
  const { hostname, port } = new URL(url);
  return { host: hostname.replace(/^\[|\]$/g, ''), port: Number(port || (isSecure(url) ? 443 : 80)) };
}

/** Fetches a text from one of a member's ports, on a connection of its own. */
export async function fetchText(url: string, secureContext: SecureContext | undefined): Promise<string> {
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

/** Returns the names in the certificate of a member's client port. It throws unless the context's CA has signed it. */
export async function fetchCertificateNames(url: string, secureContext: SecureContext): Promise<string> {
  const socket = connect({
    ...parseHostPort(url),
    secureContext,
    servername: MEMBER_NAME,
    ALPNProtocols: ['h2'],
  });
  try {
    await once(socket.on('error', ignore), 'secureConnect', {
      signal: AbortSignal.timeout(TIMING.probeTimeoutMs),
    });
    return socket.getPeerX509Certificate()?.subjectAltName ?? '';
  } finally {
    socket.destroy();
  }
}
