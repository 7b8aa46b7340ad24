import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { createServer } from 'node:https';
import { pipeline } from 'node:stream';
import { onTestFinished } from 'vitest';
import { Issuer } from '../../shared/pki/issuer.ts';
import { newKeyPair } from '../../shared/pki/keys.ts';

const PREFIX = '/ops/quorate';

/**
 * Starts a proxy on loopback that adds TLS and a path prefix. Like nginx by default, it sends the upstream's own name
 * as `Host`, and adds no forwarding headers. It runs until the test ends.
 */
export async function startTlsProxy(port: number, upstream: string) {
  const { privateKey: key, publicKey } = newKeyPair();
  const issuer = await Issuer.derive(randomBytes(32), 'proxy');
  const cert = await issuer.sign(
    { publicKey, holder: 'proxy', names: ['127.0.0.1'], uses: ['server'] },
    new Date(),
    3_600_000,
  );
  const proxy = { url: `https://127.0.0.1:${port}${PREFIX}/`, buffersStreams: false, strays: [] as string[] };
  const server = createServer({ key, cert }, (incoming, outgoing) => {
    const { url, method, headers } = incoming;
    if (!url.startsWith(`${PREFIX}/`)) {
      proxy.strays.push(url);
      return outgoing.writeHead(404).end();
    }
    const options = { method, headers: { ...headers, host: new URL(upstream).host }, agent: false };
    const forwarded = request(upstream + url.slice(PREFIX.length), options, (answer) => {
      if (proxy.buffersStreams && url.endsWith('/stream')) return;
      pipeline(answer, outgoing.writeHead(answer.statusCode, answer.headers), () => undefined);
    });
    forwarded.on('error', () => outgoing.headersSent || outgoing.writeHead(502).end()).end();
    outgoing.on('close', () => forwarded.destroy());
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return proxy;
}
