import { once } from 'node:events';
import { createServer } from 'node:http2';
import { createServer as createTcpServer } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { Etcd3 } from 'etcd3';
import { expect, onTestFinished, test } from 'vitest';
import { etcdOptionsOf } from '../../shared/sdk/etcd.ts';
import { until } from '../support/until.ts';

const GRPC = { ':status': 200, 'content-type': 'application/grpc' };
const EMPTY_MESSAGE = Buffer.alloc(5);

function succeed(stream) {
  stream.respond(GRPC, { waitForTrailers: true });
  stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' }));
  stream.end(EMPTY_MESSAGE);
}
const failWith = (code: number, text: string) => (stream) =>
  stream.respond({ ...GRPC, 'grpc-status': code, 'grpc-message': encodeURI(text) }, { endStream: true });

async function listening(server, port = 0) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket));
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const stop = async () => {
    for (const socket of sockets) socket.destroy();
    await new Promise((closed) => server.close(closed));
    // Node takes a few turns of its loop to close an HTTP/2 session. A call made before then would be one in flight.
    for (let turn = 0; turn < 20; turn++) await setImmediate();
  };
  onTestFinished(() => server.listening && stop());
  return { port: server.address().port, stop };
}

/** A gRPC server that counts the calls which reach it. */
async function member(answer = succeed, port = 0) {
  const calls = [];
  const server = createServer().on('stream', (stream) => {
    calls.push(stream.on('error', Boolean).resume());
    answer(stream);
  });
  return { calls, ...(await listening(server, port)) };
}

/** Like an etcd that is opening its database: it accepts connections, and says nothing. */
const starting = (port = 0) => listening(createTcpServer(), port);

async function clientOf(members) {
  const view = { tls: 'off', endpoints: members.map(({ port }) => `http://127.0.0.1:${port}`) };
  const options = await etcdOptionsOf({ cluster: async () => view }, 'prod', {});
  const etcd = new Etcd3(options);
  onTestFinished(() => etcd.close());
  return { put: () => etcd.put('key').value('value').exec() };
}

async function putMany(client) {
  for (let n = 0; n < 30; n++) await client.put();
}

test.for([
  ['times out in etcd', failWith(14, 'etcdserver: request timed out')],
  ['meets a server that stops', failWith(14, 'etcdserver: server stopped')],
  ['loses its connection', (stream) => stream.session.destroy()],
])('a write that %s may have been applied, and is not sent again', async ([, answer]) => {
  const members = await Promise.all([member(answer), member(answer)]);
  await expect((await clientOf(members)).put()).rejects.toThrow();
  expect(members.flatMap(({ calls }) => calls)).toHaveLength(1);
});

test('a write that a leader refuses while it hands over is sent again', async () => {
  const answers = [failWith(2, 'raft proposal dropped'), succeed];
  const leader = await member((stream) => answers.shift()(stream));
  await (await clientOf([leader])).put();
  expect(leader.calls).toHaveLength(2);
});

test('no call is lost while the members stop and return one after another', async () => {
  const members = await Promise.all([member(), member(), member()]);
  const client = await clientOf(members);
  for (const { port, stop } of [...members]) {
    await stop();
    await putMany(client);
    members.push(await member(succeed, port));
  }
  await until('the last gets calls again', () => client.put().then(() => members.at(-1).calls.length > 0));
});

test('no call waits for a member that is still starting, even one that stopped between two calls', async () => {
  const [serving, restarting] = await Promise.all([member(), member()]);
  const client = await clientOf([serving, restarting]);
  await until('both get calls', () => client.put().then(() => restarting.calls.length > 0));
  await restarting.stop();
  await starting(restarting.port);
  const before = serving.calls.length;
  await putMany(client);
  expect(serving.calls).toHaveLength(before + 30);
});

test('with no member to reach, a call fails with the cause', async () => {
  const gone = await member();
  await gone.stop();
  await expect((await clientOf([gone])).put()).rejects.toThrow(/ECONNREFUSED/);
});
