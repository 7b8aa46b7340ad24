import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { HTTP_LIMITS } from '../../../services/projector/http/limits.ts';
import { Quota } from '../../../services/projector/http/quota.ts';
import { newFolder } from '../../support/folder.ts';
import { call, listen, metricsOf } from '../../support/http.ts';
import { forAll } from '../../support/property.ts';
import { Scene } from '../../support/scene.ts';
import { serveScene } from '../../support/served-scene.ts';
import { until } from '../../support/until.ts';

const TOKEN = 'a-token-of-enough-length';
const BUSY = { status: 503, headers: { 'retry-after': '1' }, body: { error: { code: 'busy' } } };
const requestFor = (path: string) => `GET ${path} HTTP/1.1\r\nHost: localhost\r\n\r\n`;
const times = <T>(count: number, make: (n: number) => T) =>
  Promise.all(Array.from({ length: count }, (_, n) => make(n)));

/** Only Linux has every address of 127/8 on loopback. */
const withAddresses = test.runIf(process.platform === 'linux');

/** Clients that send `text`, and then nothing more. */
async function clients(url: string, count: number, text: string, localAddress = '127.0.0.1') {
  const sockets = [];
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
  });
  async function open() {
    const socket = connect({ port: Number(new URL(url).port), host: '127.0.0.1', localAddress });
    sockets.push(socket.on('error', () => socket.destroy()));
    await once(socket, 'connect');
    socket.write(text);
  }
  // Fewer at a time than the server's backlog holds.
  while (sockets.length < count) await times(Math.min(100, count - sockets.length), open);
  return sockets;
}

async function expectServing(url: string, headers = {}) {
  for (const path of ['/healthz', '/readyz', '/metrics', '/', '/v1/clusters', '/v1/clusters/prod/health'])
    expect((await call(url + path, { headers })).status, path).toBe(200);
}

const nothingIsHeld = (url: string) =>
  until('only the scrape is connected', async () => {
    const series = await metricsOf(url);
    return series.quorate_http_connections === 1 && series.quorate_http_streams === 0;
  });

test.for([
  ['send nothing', ''],
  ['never finish their headers', 'GET /v1/clusters HTTP/1.1\r\nHost: localhost\r\n'],
  ['never finish their body', 'GET /v1/hosts HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nx'],
  ['idle after an answer', requestFor('/healthz')],
  ['ask for streams', requestFor('/v1/events/stream').repeat(2)],
])('more clients than the limit that %s keep nobody out, and leave nothing behind', async ([, text]) => {
  const dir = await newFolder();
  const { url } = await serveScene(Scene.formed('abc'), undefined, { dir });
  const stream = await listen(`${url}/v1/views/stream`);
  const sockets = await clients(url, 1100, text);
  // Those clients are this user, who may be at its own limit. The token makes another caller at the same address.
  const token = (await readFile(join(dir, 'http-token'), 'utf8')).trim();
  await expectServing(url, { authorization: `Bearer ${token}` });
  expect((await metricsOf(url)).quorate_http_connections).toBeLessThanOrEqual(
    HTTP_LIMITS.connections.address,
  );
  expect(stream.ended).toBe(false);
  stream.close();
  for (const socket of sockets) socket.destroy();
  await nothingIsHeld(url);
});

withAddresses(
  'past the limit of all connections, those of the addresses with the most are closed',
  async () => {
    const { url } = await serveScene(Scene.formed('abc'));
    const [modest] = await clients(url, 1, requestFor('/healthz'), '127.0.0.9');
    await once(modest, 'data');
    for (const host of [2, 3, 4]) await clients(url, 700, requestFor('/healthz'), `127.0.0.${host}`);
    await expectServing(url);
    expect((await metricsOf(url)).quorate_http_connections).toBeLessThanOrEqual(HTTP_LIMITS.connections.all);
    modest.write(requestFor('/healthz'));
    expect(String(await Promise.race([once(modest, 'data'), once(modest, 'close')]))).toContain('200 OK');
  },
);

test('a connection whose headers never end is closed, though bytes keep coming', async () => {
  const { url } = await serveScene(new Scene());
  const [socket] = await clients(url, 1, 'GET /healthz HTTP/1.1\r\nX-Slow: ');
  const drip = setInterval(() => socket.write('x'), 500);
  onTestFinished(() => clearInterval(drip));
  expect(String(await once(socket, 'data'))).toContain('408');
});

withAddresses(
  'behind one proxy, each caller has its own streams, and all of them leave some for others',
  async () => {
    const { url } = await serveScene(Scene.formed('abc'), TOKEN);
    const authorization = `Bearer ${TOKEN}`;
    const from = (client: number) => ({ authorization, 'x-forwarded-for': `10.0.0.${client}` });
    const path = `${url}/v1/events/stream`;
    const { caller, address } = HTTP_LIMITS.streams;
    const statuses = async (count: number, headersOf) =>
      new Set((await times(count, (n) => listen(path, headersOf(n)))).map(({ status }) => status));

    expect(await statuses(caller, () => from(0))).toEqual(new Set([200]));
    expect(await call(path, { headers: from(0) })).toMatchObject(BUSY);
    const [cookie] = (await call(`${url}/v1/session`, { headers: from(0) })).headers['set-cookie'][0].split(
      ';',
    );
    expect((await listen(path, { cookie, 'x-forwarded-for': '10.0.0.0' })).status).toBe(200);

    expect(await statuses(address - caller - 1, (n) => from(n + 1))).toEqual(new Set([200]));
    expect(await call(path, { headers: from(255) })).toMatchObject(BUSY);
    expect((await listen(path, { authorization }, { localAddress: '127.0.0.2' })).status).toBe(200);
  },
);

test('answers that nobody reads give way to new requests, and never hold up the monitoring', async () => {
  const large = Buffer.alloc(16 << 20);
  const { url, history } = await serveScene(Scene.formed('abc'));
  // More than a socket's buffers take. The requests behind it on the same connection then stay unanswered too.
  const page = vi.spyOn(history, 'page').mockResolvedValue(large as never);
  const { pipelined, requests } = HTTP_LIMITS;
  const text = requestFor('/v1/events') + requestFor('/v1/hosts').repeat(pipelined - 1);
  await clients(url, requests.caller / pipelined, text);
  await until('they are all being answered', () => page.mock.calls.length === requests.caller / pipelined);
  for (const path of ['/healthz', '/readyz', '/metrics', '/v1/clusters/prod/health'])
    expect((await call(url + path)).status, path).toBe(200);
  await until('a request is served', async () => (await call(`${url}/v1/clusters`)).status === 200, 20_000);
  expect((await metricsOf(url)).quorate_http_connections).toBeLessThanOrEqual(requests.caller / pipelined);
});

test('a caller that leaves its reads of the log behind gets no more until they have ended', async () => {
  const { url, history } = await serveScene(Scene.formed('abc'));
  let finish: (refusal) => void;
  const fold = new Promise<never>((resolve) => {
    finish = resolve;
  });
  const clusterAt = vi.spyOn(history, 'clusterAt').mockReturnValue(fold);
  const path = '/v1/clusters/prod?at=9';
  const sockets = await clients(url, HTTP_LIMITS.pastViews.caller, requestFor(path));
  await until('they all wait', () => clusterAt.mock.calls.length === sockets.length);
  for (const socket of sockets) socket.destroy();
  await nothingIsHeld(url);
  expect(await call(url + path)).toMatchObject(BUSY);
  await expectServing(url);
  clusterAt.mockRestore();
  finish({ ok: true, data: {} });
  expect((await call(url + path)).status).toBe(200);
});

test('a quota refuses exactly those whose caller, address or whole is full', () => {
  const shares = { caller: 2, address: 3, all: 5 };
  const move = fc.record({
    address: fc.constantFrom(...'xyz'),
    id: fc.constantFrom(...'pq'),
    frees: fc.boolean(),
  });
  forAll(fc.array(move, { maxLength: 60, size: 'max' }), (moves) => {
    const quota = new Quota('things', shares);
    const held = [];
    for (const { address, id, frees } of moves) {
      const near = held.filter((it) => it.address === address);
      const own = near.filter((it) => it.id === id);
      if (frees && own[0]) held.splice(held.indexOf(own[0]), 1)[0].release();
      else if (own.length < shares.caller && near.length < shares.address && held.length < shares.all)
        held.push({ address, id, release: quota.take({ address, id }) });
      else expect(() => quota.take({ address, id })).toThrow('limit of');
      expect(quota.held).toBe(held.length);
    }
  });
});

test('admitted requests cannot fill the limits on connections', () => {
  const { connections, streams, requests, checks } = HTTP_LIMITS;
  for (const scope of ['address', 'all'] as const)
    expect(streams[scope] + requests[scope] + checks[scope]).toBeLessThan(connections[scope]);
});
