// This file reads and writes etcd's raft log, or WAL. Each of its files opens with a checksum record and then a
// metadata record, which names the member and the cluster. A record is a protobuf message after an 8-byte frame that
// gives its length and padding. It carries the CRC of all data so far. Zeroes follow the last record.

import { decodeFields, encodeFields } from './protobuf.ts';

export const RECORD = { metadata: 1, entry: 2, state: 3, checksum: 4, snapshot: 5 } as const;

export interface WalRecord {
  type: number;
  data: Buffer;
}

/** This is enough for the checksum record and the metadata record. */
export const WAL_HEAD_BYTES = 256;
const FRAME_BYTES = 8;
/** A disk writes a sector whole or not at all. */
const SECTOR_BYTES = 512;
/**
 * An entry is one request, of at most 1.5 MiB unless a setting allows more. A frame that claims this much is damaged.
 */
const MAX_RECORD_BYTES = 256 * 2 ** 20;

const CASTAGNOLI = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >>> 1) ^ 0x82f63b78 : crc >>> 1;
  return crc;
});

function updateCrc(before: number, data: Buffer): number {
  let crc = ~before;
  for (let at = 0; at < data.length; at++)
    crc = (CASTAGNOLI[(crc ^ (data[at] ?? 0)) & 0xff] ?? 0) ^ (crc >>> 8);
  return ~crc >>> 0;
}

function readFrame(bytes: Buffer, offset: number): { length: number; padding: number } {
  const last = bytes.readUInt8(offset + 7);
  const length = bytes.readUIntLE(offset, 6) + bytes.readUInt8(offset + 6) * 2 ** 48;
  return { length, padding: last & 0x80 ? last & 7 : 0 };
}

const NO_DATA = Buffer.alloc(0);

/** This does not use {@link decodeFields}, which would take seconds for the million records that a file can hold. */
function decodeRecord(message: Buffer): (WalRecord & { crc: number }) | undefined {
  let offset = 0;
  const field = (tag: number): number | undefined => {
    if (message[offset++] !== tag) return undefined;
    for (let value = 0, unit = 1; unit < 2 ** 35; unit *= 0x80) {
      const byte = message[offset++] ?? 0x80;
      value += (byte & 0x7f) * unit;
      if (byte < 0x80) return value;
    }
    return undefined;
  };
  const [type, crc] = [field(0x08), field(0x10)];
  if (type === undefined || crc === undefined) return undefined;
  if (offset === message.length) return { type, crc, data: NO_DATA };
  const length = field(0x1a);
  return length === message.length - offset ? { type, crc, data: message.subarray(offset) } : undefined;
}

/**
 * Reads whose log this is from the first bytes of one of its files. Returns undefined if they are not those of a raft
 * log.
 */
export function readWalOwner(head: Buffer): { memberId: string; clusterId: string } | undefined {
  for (let offset = 0; offset + FRAME_BYTES <= head.length; ) {
    const { length, padding } = readFrame(head, offset);
    offset += FRAME_BYTES;
    const record = decodeRecord(head.subarray(offset, offset + length));
    if (!record) return undefined;
    if (record.type === RECORD.metadata) {
      const metadata = decodeFields(record.data);
      const [memberId, clusterId] = [metadata?.get(1), metadata?.get(2)];
      if (typeof memberId !== 'bigint' || typeof clusterId !== 'bigint') return undefined;
      return { memberId: memberId.toString(16), clusterId: clusterId.toString(16) };
    }
    offset += length + padding;
  }
  return undefined;
}

/** A write that a crash cut short leaves a sector of zeroes. etcd tells a torn write from damage in the same way. */
function isTorn(bytes: Buffer, offsetInFile: number): boolean {
  for (let at = -(offsetInFile % SECTOR_BYTES); at < bytes.length; at += SECTOR_BYTES) {
    if (bytes.subarray(Math.max(0, at), at + SECTOR_BYTES).every((byte) => byte === 0)) return true;
  }
  return false;
}

/**
 * Yields the complete records of one file, in a batch for each chunk. It stops at a torn write, and throws at damage.
 */
export async function* readRecords(
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
): AsyncGenerator<WalRecord[]> {
  let [unread, consumed, crc]: [Buffer, number, number] = [NO_DATA, 0, 0];
  for await (const chunk of chunks) {
    unread = Buffer.concat([unread, chunk]);
    const batch: WalRecord[] = [];
    let offset = 0;
    while (offset + FRAME_BYTES <= unread.length) {
      const { length, padding } = readFrame(unread, offset);
      const [start, end] = [offset + FRAME_BYTES, offset + FRAME_BYTES + length + padding];
      if (length === 0) return yield batch;
      if (length > MAX_RECORD_BYTES) throw new Error(`the frame at byte ${consumed + offset} is damaged`);
      if (end > unread.length) break;
      const record = decodeRecord(unread.subarray(start, start + length));
      if (record) crc = record.type === RECORD.checksum ? record.crc : updateCrc(crc, record.data);
      if (record?.crc !== crc) {
        if (isTorn(unread.subarray(start, end), consumed + start)) return yield batch;
        throw new Error(`the record at byte ${consumed + offset} does not match its checksum`);
      }
      batch.push(record);
      offset = end;
    }
    [unread, consumed] = [unread.subarray(offset), consumed + offset];
    yield batch;
  }
}

/** Encodes the records of one log. The checksum runs on through all the log's files. */
export class WalEncoder {
  #crc = 0;

  encode({ type, data }: WalRecord): Buffer {
    this.#crc = updateCrc(this.#crc, data);
    const record = data.length > 0 ? encodeFields(type, this.#crc, data) : encodeFields(type, this.#crc);
    const padding = -record.length & 7;
    const framed = Buffer.alloc(FRAME_BYTES + record.length + padding);
    framed.writeUIntLE(record.length, 0, 6);
    if (padding > 0) framed.writeUInt8(0x80 | padding, 7);
    record.copy(framed, FRAME_BYTES);
    return framed;
  }
}
