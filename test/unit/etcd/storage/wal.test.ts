import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  RECORD,
  readRecords,
  readWalOwner,
  WAL_HEAD_BYTES,
  WalEncoder,
} from '../../../../shared/etcd/storage/wal.ts';
import { forAll } from '../../../support/property.ts';

const varint = (value: bigint) =>
  value < 0x80n ? [Number(value)] : [Number(value & 0x7fn) | 0x80, ...varint(value >> 7n)];

/** A record in its frame, padded to eight bytes. */
function framed(record: number[]) {
  const padding = -record.length & 7;
  const frame = Buffer.alloc(8 + record.length + padding);
  frame.writeBigUInt64LE(BigInt(record.length) | (padding ? BigInt(0x80 | padding) << 56n : 0n));
  frame.set(record, 8);
  return frame;
}

function headOf(member: bigint, cluster: bigint, crc: bigint) {
  const metadata = [0x08, ...varint(member), 0x10, ...varint(cluster)];
  const record = [0x08, 1, 0x10, ...varint(crc), 0x1a, metadata.length, ...metadata];
  const checksum = framed([0x08, 4, 0x10, ...varint(crc)]);
  return { head: Buffer.concat([checksum, framed(record)]), needed: checksum.length + 8 + record.length };
}

const id = fc.bigInt({ min: 1n, max: 2n ** 64n - 1n });
const owners = fc.tuple(id, id, fc.bigInt({ min: 0n, max: 2n ** 32n - 1n }));

test('ids are read to the last digit, whatever follows the head', () => {
  forAll(fc.tuple(owners, fc.uint8Array()), ([[member, cluster, crc], rest]) => {
    const file = Buffer.concat([headOf(member, cluster, crc).head, rest]).subarray(0, WAL_HEAD_BYTES);
    expect(readWalOwner(file)).toEqual({ memberId: member.toString(16), clusterId: cluster.toString(16) });
  });
});

test('a head that is cut short names no owner, and never a wrong one', () => {
  forAll(fc.tuple(owners, fc.nat()), ([owner, cut]) => {
    const { head, needed } = headOf(...owner);
    expect(readWalOwner(head.subarray(0, cut % needed))).toBeUndefined();
  });
});

test('zeroes and random bytes name no owner', () => {
  expect(readWalOwner(Buffer.alloc(WAL_HEAD_BYTES))).toBeUndefined();
  forAll(fc.uint8Array({ maxLength: WAL_HEAD_BYTES, size: 'max' }), (bytes) => {
    expect(readWalOwner(Buffer.from(bytes))).toBeUndefined();
  });
});

test('a changed byte in a head is never an exception', () => {
  forAll(fc.tuple(owners, fc.nat(), fc.nat(255)), ([owner, position, byte]) => {
    const { head } = headOf(...owner);
    head[position % head.length] = byte;
    expect(() => readWalOwner(head)).not.toThrow();
  });
});

const SEEDED = { seed: 2379, numRuns: 60 };

/** Data with no zeroes in it, which would pass for a torn write. */
const someRecords = fc.array(
  fc.record({
    type: fc.constantFrom(RECORD.entry, RECORD.state, RECORD.snapshot),
    data: fc.uint8Array({ min: 1, minLength: 1, maxLength: 700, size: 'max' }).map((it) => Buffer.from(it)),
  }),
  { minLength: 1 },
);

function fileOf(records) {
  const encoder = new WalEncoder();
  const frames = records.map((record) => encoder.encode(record));
  const ends = frames.map((_, index) => Buffer.concat(frames.slice(0, index + 1)).length);
  return { file: Buffer.concat(frames), ends };
}

async function read(file: Buffer, chunkBytes = file.length) {
  const chunks = [];
  for (let at = 0; at < file.length; at += chunkBytes) chunks.push(file.subarray(at, at + chunkBytes));
  const records = [];
  for await (const batch of readRecords(chunks))
    records.push(...batch.map(({ type, data }) => ({ type, data })));
  return records;
}

test('a record carries the CRC-32C of its data', () => {
  const data = Buffer.from('123456789');
  expect(new WalEncoder().encode({ type: RECORD.entry, data })).toEqual(
    framed([0x08, 2, 0x10, ...varint(0xe3069283n), 0x1a, 9, ...data]),
  );
});

test('records are read back, however the file is cut into chunks and whatever room is left after them', () =>
  fc.assert(
    fc.asyncProperty(
      someRecords,
      fc.integer({ min: 7, max: 2000 }),
      fc.nat(600),
      async (records, size, room) => {
        expect(await read(Buffer.concat([fileOf(records).file, Buffer.alloc(room)]), size)).toEqual(records);
      },
    ),
    SEEDED,
  ));

test('a crash leaves the records that were written whole', () =>
  fc.assert(
    fc.asyncProperty(someRecords, fc.nat(), async (records, at) => {
      const { file, ends } = fileOf(records);
      const cut = at % file.length;
      expect(await read(file.subarray(0, cut))).toEqual(records.filter((_, index) => ends[index] <= cut));
      const sector = cut - (cut % 512);
      const torn = Buffer.concat([file.subarray(0, sector), Buffer.alloc(file.length)]);
      expect(await read(torn)).toEqual(records.filter((_, index) => ends[index] <= sector));
    }),
    SEEDED,
  ));

test('a changed byte never gives data that was not written', () =>
  fc.assert(
    fc.asyncProperty(someRecords, fc.nat(), fc.integer({ min: 1, max: 255 }), async (records, at, mask) => {
      const { file } = fileOf(records);
      file[at % file.length] ^= mask;
      const found = await read(file).catch((error) => {
        expect(error.message).toMatch(/at byte \d+/);
        return [];
      });
      expect(found.map(({ data }) => data)).toEqual(records.slice(0, found.length).map(({ data }) => data));
    }),
    SEEDED,
  ));

test('damage inside a record is not taken for the end of the log', async () => {
  const { file } = fileOf([1, 2].map(() => ({ type: RECORD.entry, data: Buffer.alloc(100, 1) })));
  file[50] = 2;
  await expect(read(file)).rejects.toThrow('the record at byte 0 does not match its checksum');
});
