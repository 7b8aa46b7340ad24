import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { Hold } from '../../../services/proxy/hold.ts';
import { startProxy } from '../../../services/proxy/proxy.ts';
import { isGrpc, readFirstBytes } from '../../../services/proxy/relay.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { until } from '../../support/until.ts';

const PREFACE = 'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n';

async function listen(onConnection: (socket: Socket) => void) {
  const server = createServer((socket) => onConnection(socket.on('error', Boolean)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { server, port: (server.address() as AddressInfo).port };
}

/** Starts a proxy in front of a member that echoes. */
async function start(address = '127.0.0.1') {
  const member = await listen((socket) => socket.pipe(socket));
  const { server, port } = await listen(Boolean);
  await once(server.close(), 'close');
  const ending = new AbortController();
  const runtime = { clock: systemClock, log: pino({ level: 'silent' }), signal: ending.signal };
  const proxy = await startProxy({ address, port }, runtime as never);
  onTestFinished(() => {
    ending.abort();
    return proxy.stopped;
  });
  const url = `http://127.0.0.1:${member.port}`;
  proxy.update({ endpoints: [url], serving: [url] });
  async function dial(first: string) {
    const client = connect(port, '127.0.0.1');
    client.write(first);
    await once(client, 'data');
    return client.resume();
  }
  return { proxy, port, url, dial };
}

test('a member that is about to stop keeps its gRPC clients until it no longer answers, and loses the others', async () => {
  const { proxy, url, dial } = await start();
  const [grpc, http] = [await dial(PREFACE), await dial('GET / HTTP/1.1')];
  const other = 'http://127.0.0.1:1';

  proxy.notePlans({ stopping: [url] });
  proxy.update({ endpoints: [url, other], serving: [other] });
  await until('the other client is sent away', () => http.destroyed);
  grpc.write('call');
  expect(`${await once(grpc, 'data')}`).toBe('call');

  proxy.notePlans({});
  await until('the gRPC client is sent away', () => grpc.destroyed);
});

test.for([
  ['127.0.0.1', '127.0.0.1'],
  ['0.0.0.0', '127.0.0.1'],
  ['0.0.0.0', '127.0.0.2'],
  ['127.0.0.1', 'localhost'],
])('a proxy on %s passes over a member at its own port of %s', async ([address, host]) => {
  const { proxy, port, url, dial } = await start(address);
  const itself = `http://${host}:${port}`;
  proxy.update({ endpoints: [itself, url], serving: [itself] });

  const client = await dial(PREFACE);
  client.write('call');
  expect(`${await once(client, 'data')}`).toBe('call');
});

test.for([
  [['h2'], true],
  [['grpc-exp', 'h2'], true],
  [['h2', 'http/1.1'], false],
  [[], false],
] as const)('a TLS hello that offers %j is gRPC’s: %s', async ([protocols, expected]) => {
  const { server, port } = await listen(Boolean);
  const client = connectTls({ host: '127.0.0.1', port, ALPNProtocols: [...protocols] }).on('error', Boolean);
  const [socket] = await once(server, 'connection');
  onTestFinished(() => void [client, socket].map((it) => it.destroy()));

  expect(isGrpc(await readFirstBytes(socket))).toBe(expected);
});

test('a hold ends with the move or at its limit, and stale news begins no second one', () => {
  const timers = new Set<() => void>();
  const clock = {
    after(_: number, fire: () => void) {
      timers.add(fire);
      return () => timers.delete(fire);
    },
  };
  const changes: boolean[] = [];
  const hold = new Hold(clock as never, (isOn) => changes.push(isOn));

  for (const isMoving of [true, true, false]) hold.update(isMoving);
  expect([changes, timers.size]).toEqual([[true, false], 0]);

  hold.update(true);
  for (const fire of timers) fire();
  hold.update(true);
  expect([changes, hold.isOn]).toEqual([[true, false, true, false], false]);
});
