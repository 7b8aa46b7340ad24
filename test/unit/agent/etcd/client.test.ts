import { once } from 'node:events';
import { createServer, type ServerHttp2Stream } from 'node:http2';
import { type AddressInfo, createConnection, createServer as createTcpServer, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { EtcdClient } from '../../../../services/agent/etcd/client.ts';
import { encodeFields } from '../../../../shared/etcd/storage/protobuf.ts';
import { until } from '../../../support/until.ts';

/** gRPC puts a flag for compression and a length in front of each message. */
const framed = (message: Buffer) => Buffer.concat([Buffer.from([0, 0, 0, 0, message.length]), message]);

const HEADER = encodeFields(0xc, 0xa, 7);

function answer(stream: ServerHttp2Stream, bytes: Buffer, status = '0') {
  stream.respond({}, { waitForTrailers: true });
  stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': status })).end(bytes);
}

/** A client port that answers as told. Given `unread`, it only accepts connections and puts them there. */
async function port(serve: (stream: ServerHttp2Stream) => void, unread?: Socket[]) {
  const calls: string[] = [];
  const grpc = createServer().on('stream', (stream, headers) => {
    calls.push(headers[':path']);
    serve(stream.on('error', Boolean).resume());
  });
  const sockets = unread ?? [];
  const read = (socket: Socket) => {
    const inner = createConnection((grpc.address() as AddressInfo).port, '127.0.0.1');
    pipeline(socket, inner, socket, Boolean);
  };
  const server = createTcpServer((socket) => sockets.push(socket) && !unread && read(socket));
  await once(grpc.listen(0, '127.0.0.1'), 'listening');
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const etcd = new EtcdClient(() => undefined);
  onTestFinished(() => {
    etcd.close();
    server.close();
    grpc.close();
    for (const socket of sockets) socket.destroy();
  });
  const clientUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const to = { host: 'a', id: 'a', clusterId: 'c', clientUrl, peerUrl: '', caller: '' };
  return { etcd, to, server, calls, sockets, read };
}

test('calls share a connection, and one that is lost is dialled again for the next call only', async () => {
  const { etcd, to, calls, sockets } = await port((stream) =>
    calls.length === 3 ? stream.session.destroy() : answer(stream, framed(encodeFields(HEADER))),
  );
  await Promise.all([etcd.promote(to, 'b'), etcd.remove(to, 'b')]);
  expect(sockets).toHaveLength(1);
  await expect(etcd.addLearner(to, 'http://b')).rejects.toMatchObject({ kind: 'unreachable' });
  await etcd.promote(to, 'b');
  expect(calls.map((path) => path.split('Member')[1]).slice(2)).toEqual(['Add', 'Promote']);
});

test('a call that was given up before etcd served is not sent once it does', async () => {
  const { etcd, to, calls, sockets, read } = await port(
    (stream) => answer(stream, framed(encodeFields(HEADER))),
    [],
  );
  await expect(etcd.members(to)).rejects.toThrow('no answer in time');
  sockets.forEach(read);
  await etcd.promote(to, 'b');
  expect(calls).toEqual(['/etcdserverpb.Cluster/MemberPromote']);
});

test('a call that was aborted before etcd served is not sent once it does', async () => {
  const { etcd, to, calls, sockets, read } = await port(
    (stream) => answer(stream, framed(encodeFields(HEADER))),
    [],
  );
  await expect(etcd.defragment(to, AbortSignal.timeout(100))).rejects.toMatchObject({ kind: 'unreachable' });
  await until('it has connected', () => sockets.length > 0);
  sockets.forEach(read);
  await etcd.promote(to, 'b');
  expect(calls).toEqual(['/etcdserverpb.Cluster/MemberPromote']);
});

test('a port that refuses is named plainly, and is reached by the first call after it opens', async () => {
  const { etcd, to, server } = await port((stream) => answer(stream, framed(encodeFields(HEADER))));
  const { host, port: number } = new URL(to.clientUrl);
  await once(server.close(), 'close');
  await expect(etcd.status(to)).rejects.toMatchObject({
    message: `${to.clientUrl}: connect ECONNREFUSED ${host}`,
  });
  await once(server.listen(Number(number), '127.0.0.1'), 'listening');
  await etcd.status(to);
});

test('a member is reached by name, and not through a proxy', async () => {
  const proxy = await port(() => undefined, []);
  vi.stubEnv('http_proxy', proxy.to.clientUrl)
    .stubEnv('grpc_proxy', proxy.to.clientUrl)
    .stubEnv('no_proxy', '');
  onTestFinished(() => void vi.unstubAllEnvs());
  const { etcd, to } = await port((stream) => answer(stream, framed(encodeFields(HEADER))));
  await etcd.status({ ...to, clientUrl: to.clientUrl.replace('127.0.0.1', 'localhost') });
  expect(proxy.sockets).toEqual([]);
});

test.for(['invalid auth token', 'request timed out'])('a call that meets "%s" is sent once', async (text) => {
  const { etcd, to, calls } = await port((stream) =>
    stream.respond({ 'grpc-status': '14', 'grpc-message': `etcdserver: ${text}` }, { endStream: true }),
  );
  await expect(etcd.remove(to, 'b')).rejects.toThrow();
  expect(calls).toHaveLength(1);
});

test('a status says whether a downgrade is enabled', async () => {
  const status = encodeFields(HEADER, ...Array(11).fill(undefined), encodeFields(1));
  const { etcd, to } = await port((stream) => answer(stream, framed(status)));
  expect(await etcd.status(to)).toMatchObject({ revision: 7, leader: undefined, downgrading: true });
});

test.for<[string, (stream: ServerHttp2Stream) => void, string, string]>([
  [
    'a refusal',
    (stream) =>
      stream.respond({ 'grpc-status': '9', 'grpc-message': 'etcdserver: 100%25 no' }, { endStream: true }),
    'refused',
    'etcdserver: 100% no',
  ],
  [
    'another member',
    (stream) => answer(stream, framed(encodeFields(encodeFields(0xc, 0xb)))),
    'stranger',
    'not as member a',
  ],
  ['a web page', (stream) => answer(stream, Buffer.from('<html>hello')), 'unreachable', 'no etcd'],
  ['no protobuf', (stream) => answer(stream, framed(Buffer.from([0xff]))), 'unreachable', 'cannot be read'],
  ['half a message', (stream) => answer(stream, framed(HEADER).subarray(0, 7)), 'unreachable', 'empty'],
  ['silence', () => undefined, 'unreachable', 'no answer in time'],
])('%s is an error that says so', async ([, serve, kind, text]) => {
  const { etcd, to } = await port(serve);
  await expect(etcd.status(to)).rejects.toMatchObject({ kind, message: expect.stringContaining(text) });
});

test('a snapshot that ends in an error is not taken for whole', async () => {
  const piece = framed(encodeFields(undefined, 0, Buffer.from('data')));
  const { etcd, to } = await port((stream) => answer(stream, piece, '13'));
  const pieces = etcd.snapshot(to, new AbortController().signal)[Symbol.asyncIterator]();
  expect(String((await pieces.next()).value)).toBe('data');
  await expect(pieces.next()).rejects.toThrow('gRPC status 13');
});

test('a snapshot of empty chunks is an error', async () => {
  const { etcd, to } = await port((stream) => answer(stream, framed(encodeFields())));
  await expect(buffer(etcd.snapshot(to, new AbortController().signal))).rejects.toThrow(
    'cannot read its own database',
  );
});

test('a snapshot that has stalled ends when its signal aborts', async () => {
  const { etcd, to } = await port((stream) => {
    stream.respond();
    stream.write(framed(encodeFields(undefined, 0, Buffer.from('data'))));
  });
  await expect(buffer(etcd.snapshot(to, AbortSignal.timeout(300)))).rejects.toMatchObject({
    kind: 'unreachable',
  });
});
