import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { unescape as percentDecoded } from 'node:querystring';
import { pipeline } from 'node:stream/promises';
import { describe, type Job } from './source.ts';

/** A download may take as long as it needs. It is given up only when nothing has arrived for this long. */
const STALL_TIMEOUT_MS = 30_000;

/** Reads the proxy for a scheme from the environment. As with curl and apt, the proxy's own scheme may be left out. */
function readProxy(scheme: 'http' | 'https', env: NodeJS.ProcessEnv): string {
  const proxy = env[`${scheme}_proxy`] || env[`${scheme.toUpperCase()}_PROXY`] || '';
  const url = proxy === '' || proxy.includes('://') ? proxy : `http://${proxy}`;
  // The value is not shown, since it may hold a password.
  if (url !== '' && !URL.canParse(url)) throw new Error(`${scheme}_proxy is no URL`);
  return url;
}

/** Moves the login in a mirror's URL into a header. `fetch` accepts it only there, and no message may show it. */
export function splitLogin(given: string): { url: string; headers: Record<string, string> } {
  if (!URL.canParse(given)) throw new Error('the mirror is no URL');
  const url = new URL(given);
  const login = percentDecoded(`${url.username}:${url.password}`);
  [url.username, url.password] = ['', ''];
  return {
    url: url.href,
    headers: login === ':' ? {} : { authorization: `Basic ${Buffer.from(login).toString('base64')}` },
  };
}

/** Saves a URL to a file, and returns the SHA-256 of what arrived. */
export async function download(from: string, file: string, { env, signal }: Job): Promise<string> {
  const { url, headers } = splitLogin(from);
  // Node's own `fetch` does not support proxies.
  const { EnvHttpProxyAgent, fetch } = await import('undici');
  signal?.throwIfAborted();
  const dispatcher = new EnvHttpProxyAgent({
    httpProxy: readProxy('http', env),
    httpsProxy: readProxy('https', env),
    noProxy: env.no_proxy || env.NO_PROXY || '',
    // Most proxies open tunnels only to port 443.
    proxyTunnel: false,
  });
  // This is no `childController`, whose unlimited listeners make undici throw on Node 20.
  const abort = new AbortController();
  const cancel = () => abort.abort(signal?.reason);
  const stall = () => abort.abort(new Error(`nothing arrived for ${STALL_TIMEOUT_MS / 1000} s`));
  const stallTimer = setTimeout(stall, STALL_TIMEOUT_MS);
  signal?.addEventListener('abort', cancel);
  const hash = createHash('sha256');

  async function* hashed(body: AsyncIterable<Uint8Array>) {
    for await (const chunk of body) {
      stallTimer.refresh();
      hash.update(chunk);
      yield chunk;
    }
  }

  try {
    const response = await fetch(url, { dispatcher, headers, signal: abort.signal });
    if (!response.ok || !response.body) {
      await response.body?.cancel();
      throw new Error(`HTTP ${response.status}`);
    }
    await pipeline(hashed(response.body), createWriteStream(file));
    return hash.digest('hex');
  } catch (error) {
    throw new Error(`${url}: ${describe(error)}`);
  } finally {
    clearTimeout(stallTimer);
    signal?.removeEventListener('abort', cancel);
    await dispatcher.destroy();
  }
}
