import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { decodeFields, encodeFields } from '../../../../shared/etcd/storage/protobuf.ts';
import { copyLogForReplay, readPosition } from '../../../../shared/etcd/storage/raft-log.ts';
import { findUnreplayableEntry } from '../../../../shared/etcd/storage/v2-requests.ts';
import {
  RECORD,
  readRecords,
  readWalOwner,
  WalEncoder,
  type WalRecord,
} from '../../../../shared/etcd/storage/wal.ts';

const [SELF, PEER, CLUSTER] = [0xfedcba9876543210n, 0xbn, 0xcn];

const entry = (term: number, index: number) => ({
  type: RECORD.entry,
  data: encodeFields(0, term, index, Buffer.from('put')),
});
const removal = (term: number, index: number, id: bigint) => ({
  type: RECORD.entry,
  data: encodeFields(1, term, index, encodeFields(7, 1, id)),
});
const state = (term: number, commit: number) => ({
  type: RECORD.state,
  data: encodeFields(term, PEER, commit),
});
const snapshot = (term: number, index: number) => ({
  type: RECORD.snapshot,
  data: encodeFields(index, term),
});

async function folderWith(...files: WalRecord[][]) {
  const folder = await mkdtemp(join(tmpdir(), 'quorate-wal-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  await mkdir(join(folder, 'member/wal'), { recursive: true });
  const head = [
    { type: RECORD.checksum, data: Buffer.alloc(0) },
    { type: RECORD.metadata, data: encodeFields(SELF, CLUSTER) },
  ];
  const encoder = new WalEncoder();
  for (const [number, records] of files.entries()) {
    const frames = [...head, ...records].map((record) => encoder.encode(record));
    await writeFile(join(folder, `member/wal/${number}.wal`), [...frames, Buffer.alloc(1024)]);
  }
  return folder;
}

test.for([
  ['its last entry, committed or not', [[entry(2, 7), state(2, 7), entry(2, 8), state(9, 7)]], [2, 8]],
  ['the entry that replaced a longer tail', [[entry(2, 7), entry(2, 8), entry(2, 9), entry(3, 8)]], [3, 8]],
  ['an older file, if the newest has no entry', [[entry(2, 6)], [entry(2, 7)], [snapshot(2, 5)]], [2, 7]],
  ['a snapshot that the leader sent', [[entry(2, 7)], [snapshot(2, 90)]], [2, 90]],
  ['such a snapshot, also after a longer tail of an old term', [[entry(2, 99), snapshot(5, 90)]], [5, 90]],
  ['nothing, before the first entry', [[snapshot(0, 0)]], [0, 0]],
] as [string, WalRecord[][], number[]][])('a log ends at %s', async ([, files, [term, index]]) => {
  expect(await readPosition(await folderWith(...files))).toEqual({ term, index });
});

test('the copy for a replay has another identity, commits every entry, and does not remove its member', async () => {
  const from = await folderWith(
    [entry(2, 7), state(2, 6), removal(2, 8, PEER)],
    [state(4, 7), removal(3, 9, SELF), entry(3, 10)],
  );
  const to = join(from, 'copy');
  await copyLogForReplay(from, to, SELF.toString(16), new AbortController().signal);

  const names = await readdir(join(to, 'member/wal'));
  const files = await Promise.all(names.map((name) => readFile(join(to, 'member/wal', name))));
  const [first, second] = files.map(readWalOwner);
  expect([first.memberId, second]).toEqual([SELF.toString(16), first]);
  expect(first.clusterId).not.toBe(CLUSTER.toString(16));

  const records: WalRecord[] = [];
  for await (const batch of readRecords(files)) records.push(...batch);
  expect(records.filter(({ type }) => type === RECORD.entry).map(({ data }) => data)).toEqual([
    entry(2, 7).data,
    removal(2, 8, PEER).data,
    encodeFields(0, 3, 9),
    entry(3, 10).data,
  ]);
  expect([records.at(-1).type, ...decodeFields(records.at(-1).data).values()]).toEqual([
    RECORD.state,
    4n,
    0n,
    10n,
  ]);
});

const v2Request = (index: number, method: string, path: string) => ({
  type: RECORD.entry,
  data: encodeFields(0, 1, index, encodeFields(99, Buffer.from(method), Buffer.from(path))),
});

test('finds the last entry since the snapshot that each version of etcd cannot replay', async () => {
  const unreplayable = async (...records: WalRecord[]) => {
    const folder = await folderWith(records);
    return Promise.all(['3.5.37', '3.6.18', '3.7.3', '3.7.4'].map((it) => findUnreplayableEntry(folder, it)));
  };
  const [key, name] = [v2Request(2, 'PUT', '/1/key'), v2Request(3, 'PUT', '/0/members/b/attributes')];
  expect(await unreplayable(removal(1, 1, PEER), key, name, entry(1, 4))).toEqual([undefined, 2, 3, 2]);
  expect(await unreplayable(key, name, snapshot(1, 2))).toEqual([undefined, undefined, 3, undefined]);
  expect(await unreplayable(key, name, snapshot(1, 3))).toEqual(Array(4).fill(undefined));
});
