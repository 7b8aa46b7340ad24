import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { examineReplicas, fsyncNotes } from '../../../services/cli/doctor/replicas.ts';
import { checkFreshness, isSafeToReplicate, parseReplication } from '../../../shared/bus/nats/replicas.ts';
import { findResponsiveNode, OWN_BUS, readServerInfo } from '../../../shared/bus/nats/server-info.ts';

const peer = (name: string, seconds: number, more = {}) => ({
  name,
  active: seconds * 1e9,
  current: true,
  ...more,
});
const placed = (leader: string | undefined, ...replicas: object[]) =>
  parseReplication({
    config: { num_replicas: 3 },
    state: { last_seq: 7 },
    cluster: { name: 'c', leader, replicas },
  } as never);
const problemsOf = (replication) => examineReplicas(replication, [], []).problems.map(({ code }) => code);

test('versions from 2.11 on may replicate', () => {
  const versions = ['2.9.10', '2.10.27', '2.11.0', '2.15.1-RC.1', '3.0.0', '1.99.0', 'dev'];
  expect(versions.filter(isSafeToReplicate)).toEqual(['2.11.0', '2.15.1-RC.1', '3.0.0']);
});

test('only a leader that has just heard from a majority is believed', () => {
  expect(checkFreshness(placed('a', peer('b', 0.5), peer('c', 60)))).toBeUndefined();
  // It goes on calling its followers current for ten seconds.
  expect(checkFreshness(placed('a', peer('b', 3.5), peer('c', 3.5)))).toMatch(/lost touch/);
  expect(checkFreshness(placed('a', peer('b', 0, { current: false }), peer('c', 9)))).toMatch(/lost touch/);
  expect(checkFreshness(placed(undefined, peer('b', 0.5), peer('c', 0.5)))).toMatch(/no leader/);
});

test('doctor tells a replica that lags from one that is offline', () => {
  const replication = placed(
    'a',
    peer('b', 0.5, { current: false, lag: 40 }),
    peer('c', 0.5, { offline: true }),
  );
  expect(examineReplicas(replication, [], []).summary).toBe('3 replicas: a leads, b behind, c offline');
  expect(problemsOf(replication)).toEqual(['replica-behind', 'replica-offline']);
  expect(problemsOf(placed(undefined, peer('b', 9), peer('c', 9)))).toEqual(['log-no-quorum']);
});

test('doctor claims nothing about fsync that it cannot know', () => {
  const codes = (server_name: string, version: string) =>
    fsyncNotes([{ server_name, version }], []).map(({ code }) => code);
  expect(codes('theirs', '2.9.10')).toEqual(['bus-no-fsync']);
  expect(codes(OWN_BUS, '2.9.10')).toEqual([]);
  expect(codes(OWN_BUS, '2.10.27')).toEqual([]);
  expect(codes('theirs', '2.10.27')).toEqual(['bus-fsync-unknown']);
});

async function listening(onSocket: (socket: Socket) => unknown) {
  const server = createServer((socket) => onSocket(socket.on('error', Boolean).resume())).listen(
    0,
    '127.0.0.1',
  );
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  return `tls://127.0.0.1:${(server.address() as { port: number }).port}`;
}

test('a silent node and a server that is not NATS are passed over, and no socket to them stays open', async () => {
  const closed = [];
  const silent = await listening((socket) => closed.push(once(socket, 'close')));
  const otherServer = await listening((socket) => socket.write('SSH-2.0\r\n'));
  const node = await listening((socket) => socket.write('INFO {"server_name":"n","version":"2.11.0"} \r\n'));
  expect(await findResponsiveNode([silent, otherServer, node])).toBe(node);
  expect(await Promise.all(closed)).toHaveLength(1);
  await expect(readServerInfo(otherServer)).rejects.toThrow('no NATS server');
  await expect(findResponsiveNode(['tls://127.0.0.1:99999'])).rejects.toThrow(/port/i);
});
