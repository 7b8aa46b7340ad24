import { once } from 'node:events';
import { constants, createServer } from 'node:http2';
import { createServer as createTcpServer } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { Etcd3, EtcdPermissionDeniedError, GRPCDeadlineExceededError, GRPCUnavailableError } from 'etcd3';
import { expect, onTestFinished, test } from 'vitest';
import { buildEtcdOptions } from '../../../../shared/sdk/etcd.ts';
import { until } from '../../../support/until.ts';

const GRPC = { ':status': 200, 'content-type': 'application/grpc' };
const EMPTY_MESSAGE = Buffer.alloc(5);

function succeed(stream, _headers?) {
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
  const server = createServer().on('stream', (stream, headers) => {
    calls.push(stream.on('error', Boolean).resume());
    answer(stream, headers);
  });
  return { calls, ...(await listening(server, port)) };
}

/** Like an etcd that is opening its database: it accepts connections, and says nothing. */
const starting = (port = 0) => listening(createTcpServer(), port);

async function clientOf(members) {
  const view = { tls: 'off', endpoints: members.map(({ port }) => `http://127.0.0.1:${port}`) };
  const options = await buildEtcdOptions({ cluster: async () => view }, 'prod', {});
  const etcd = new Etcd3(options);
  onTestFinished(() => etcd.close());
  return { etcd, put: () => etcd.put('key').value('value').exec() };
}

async function putMany(client) {
  for (let n = 0; n < 30; n++) await client.put();
}

const TIMED_OUT = failWith(14, 'etcdserver: request timed out');
const INTERRUPTIONS = [
  ['times out in etcd', TIMED_OUT],
  ['meets a server that stops', failWith(14, 'etcdserver: server stopped')],
  ['is cancelled by a server that stops', failWith(1, 'context canceled')],
  ['has its stream reset', (stream) => stream.close(constants.NGHTTP2_INTERNAL_ERROR)],
  ['loses its connection', (stream) => stream.session.destroy()],
] as const;

/** A transaction that reads, and does `otherwise` if its comparison fails. */
const readOr = (etcd: Etcd3, otherwise) =>
  etcd.kv.txn({ success: [{ request_range: { key: Buffer.from('key') } }], failure: [otherwise] });

test.for(INTERRUPTIONS)(
  'a write that %s may have been applied, and is not sent again',
  async ([, answer]) => {
    const members = await Promise.all([member(answer), member(answer)]);
    const { etcd, put } = await clientOf(members);
    const write = { request_put: { key: Buffer.from('key') } };
    const writes = [
      put,
      () => etcd.delete().key('key').exec(),
      () => readOr(etcd, write),
      () => readOr(etcd, { request_txn: { success: [write] } }),
      () => etcd.leaseClient.leaseGrant({ TTL: 10 }),
    ];
    for (const send of writes) await expect(send()).rejects.toThrow();
    expect(members.flatMap(({ calls }) => calls)).toHaveLength(writes.length);
  },
);

test.for(INTERRUPTIONS)('a read that %s is sent again', async ([, interrupt]) => {
  const answers = [];
  const answer = (stream) => (answers.shift() ?? succeed)(stream);
  const { etcd } = await clientOf(await Promise.all([member(answer), member(answer)]));
  for (const read of [
    () => etcd.get('key').exec(),
    () => readOr(etcd, { request_range: { key: Buffer.from('other') } }),
    () => etcd.cluster.memberList({}),
  ]) {
    answers.push(interrupt);
    await read();
    expect(answers).toEqual([]);
  }
});

test.for([
  ['is denied', failWith(7, 'etcdserver: permission denied'), EtcdPermissionDeniedError, 1],
  ['passes its deadline', failWith(4, 'context deadline exceeded'), GRPCDeadlineExceededError, 1],
  ['times out in etcd twice', TIMED_OUT, GRPCUnavailableError, 2],
] as const)("a read that %s fails with etcd3's own error", async ([, answer, type, calls]) => {
  const only = await member(answer);
  await expect((await clientOf([only])).etcd.get('key').exec()).rejects.toThrow(type);
  expect(only.calls).toHaveLength(calls);
});

/** Like an etcd that is cut off from its peers: it refuses a call that asks for a leader, and does `otherwise` to the rest. */
const leaderless = (otherwise) =>
  member((stream, { hasleader }) =>
    (hasleader === 'true' ? failWith(14, 'etcdserver: no leader') : otherwise)(stream),
  );

test('calls leave a member that has no leader, and none is lost', async () => {
  const [serving, cutOff] = await Promise.all([member(), leaderless(TIMED_OUT)]);
  const client = await clientOf([serving, cutOff]);
  await until('it has had a call', () => client.put().then(() => cutOff.calls.length > 0));
  const before = serving.calls.length;
  await putMany(client);
  expect(serving.calls).toHaveLength(before + 30);
  expect(cutOff.calls.length).toBeLessThan(10);
});

test('with no leader anywhere, what needs none is still answered', async () => {
  const { etcd, put } = await clientOf(await Promise.all([leaderless(succeed), leaderless(succeed)]));
  await expect(put()).rejects.toThrow(/no leader/);
  const request_range = { key: Buffer.from('key'), serializable: true };
  await etcd.kv.range(request_range);
  await etcd.kv.txn({ success: [{ request_range }] });
  await etcd.maintenance.status();
  await etcd.cluster.memberList({});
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
