// As much of protobuf as etcd's raft log and calls need.

type Entry = [field: number, value: bigint | Buffer];

/** The varint and length-delimited fields of a protobuf message, or undefined if it is not one. */
export function entriesOf(message: Buffer): Entry[] | undefined {
  let offset = 0;
  const varint = (): bigint | undefined => {
    for (let value = 0n, shift = 0n; shift < 70n; shift += 7n) {
      const byte = message[offset++];
      if (byte === undefined) return undefined;
      value |= BigInt(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    return undefined;
  };
  const entries: Entry[] = [];
  while (offset < message.length) {
    const tag = varint();
    const value = varint();
    if (tag === undefined || value === undefined) return undefined;
    const field = Number(tag >> 3n);
    if ((tag & 7n) === 0n) {
      entries.push([field, value]);
    } else if ((tag & 7n) === 2n && offset + Number(value) <= message.length) {
      entries.push([field, message.subarray(offset, offset + Number(value))]);
      offset += Number(value);
    } else {
      return undefined;
    }
  }
  return entries;
}

/** The same by number, for a message in which no field repeats. */
export function fieldsOf(message: Buffer): Map<number, bigint | Buffer> | undefined {
  const entries = entriesOf(message);
  return entries && new Map(entries);
}

function varint(value: bigint): number[] {
  const bytes: number[] = [];
  for (; value >= 0x80n; value >>= 7n) bytes.push(Number(value & 0x7fn) | 0x80);
  return [...bytes, Number(value)];
}

/** The message whose fields 1, 2 and so on have these values. One that is undefined is left out. */
export const messageWith = (...values: (bigint | number | Buffer | undefined)[]): Buffer =>
  Buffer.concat(
    values.flatMap((value, index) => {
      if (value === undefined) return [];
      const tag = (index + 1) << 3;
      return Buffer.isBuffer(value)
        ? [Buffer.from([tag | 2, ...varint(BigInt(value.length))]), value]
        : [Buffer.from([tag, ...varint(BigInt(value))])];
    }),
  );
