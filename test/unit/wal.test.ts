import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ownerOfWal, WAL_HEAD_BYTES } from '../../services/agent/system/wal.ts';
import { forAll } from '../support/property.ts';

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
    expect(ownerOfWal(file)).toEqual({ memberId: member.toString(16), clusterId: cluster.toString(16) });
  });
});

test('a head that is cut short names no owner, and never a wrong one', () => {
  forAll(fc.tuple(owners, fc.nat()), ([owner, cut]) => {
    const { head, needed } = headOf(...owner);
    expect(ownerOfWal(head.subarray(0, cut % needed))).toBeUndefined();
  });
});

test('zeroes and random bytes name no owner', () => {
  expect(ownerOfWal(Buffer.alloc(WAL_HEAD_BYTES))).toBeUndefined();
  forAll(fc.uint8Array({ maxLength: WAL_HEAD_BYTES, size: 'max' }), (bytes) => {
    expect(ownerOfWal(Buffer.from(bytes))).toBeUndefined();
  });
});

test('a changed byte in a head is never an exception', () => {
  forAll(fc.tuple(owners, fc.nat(), fc.nat(255)), ([owner, position, byte]) => {
    const { head } = headOf(...owner);
    head[position % head.length] = byte;
    expect(() => ownerOfWal(head)).not.toThrow();
  });
});
