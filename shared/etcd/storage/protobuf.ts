// This file reads and writes as much of protobuf as the records of etcd's raft log need.

/** Reads the varint and length-delimited fields of a message, by number. Returns undefined if it is no such message. */
export function decodeFields(message: Buffer): Map<number, bigint | Buffer> | undefined {
  let offset = 0;
  const readVarint = (): bigint | undefined => {
    for (let value = 0n, shift = 0n; shift < 70n; shift += 7n) {
      const byte = message[offset++];
      if (byte === undefined) return undefined;
      value |= BigInt(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    return undefined;
  };
  const fields = new Map<number, bigint | Buffer>();
  while (offset < message.length) {
    const tag = readVarint();
    const value = readVarint();
    if (tag === undefined || value === undefined) return undefined;
    const field = Number(tag >> 3n);
    if ((tag & 7n) === 0n) {
      fields.set(field, value);
    } else if ((tag & 7n) === 2n && offset + Number(value) <= message.length) {
      fields.set(field, message.subarray(offset, offset + Number(value)));
      offset += Number(value);
    } else {
      return undefined;
    }
  }
  return fields;
}

function encodeVarint(value: bigint): number[] {
  const bytes: number[] = [];
  for (; value >= 0x80n; value >>= 7n) bytes.push(Number(value & 0x7fn) | 0x80);
  return [...bytes, Number(value)];
}

/** Encodes a message whose fields 1, 2 and so on have these values. An undefined value is left out. */
export const encodeFields = (...values: (bigint | number | Buffer | undefined)[]): Buffer =>
  Buffer.concat(
    values.flatMap((value, index) => {
      if (value === undefined) return [];
      const tag = (index + 1) << 3;
      return Buffer.isBuffer(value)
        ? [Buffer.from([tag | 2, ...encodeVarint(BigInt(value.length))]), value]
        : [Buffer.from([tag, ...encodeVarint(BigInt(value))])];
    }),
  );
