// Each file of etcd's raft log opens with a checksum record and then a metadata record, which names the member
// and the cluster. Records are protobuf messages, each after an 8-byte frame that gives its length and padding.

const METADATA_RECORD = 1n;

/** Enough for both records. */
export const WAL_HEAD_BYTES = 256;

type Fields = Map<number, bigint | Buffer>;

/** The varint and length-delimited fields of a protobuf message, or undefined if it is not one. */
function fieldsOf(message: Buffer): Fields | undefined {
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
  const fields: Fields = new Map();
  while (offset < message.length) {
    const tag = varint();
    const value = varint();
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

/** Whose log this is, from the first bytes of one of its files. Undefined if they are not those of a raft log. */
export function ownerOfWal(head: Buffer): { memberId: string; clusterId: string } | undefined {
  for (let offset = 0; offset + 8 <= head.length; ) {
    const frame = head.readBigUInt64LE(offset);
    const length = Number(frame & (2n ** 56n - 1n));
    const padding = frame >> 63n ? Number((frame >> 56n) & 7n) : 0;
    const record = length > 0 ? fieldsOf(head.subarray(offset + 8, offset + 8 + length)) : undefined;
    if (!record) return undefined;
    const data = record.get(3);
    if (record.get(1) === METADATA_RECORD && Buffer.isBuffer(data)) {
      const metadata = fieldsOf(data);
      const [memberId, clusterId] = [metadata?.get(1), metadata?.get(2)];
      if (typeof memberId !== 'bigint' || typeof clusterId !== 'bigint') return undefined;
      return { memberId: memberId.toString(16), clusterId: clusterId.toString(16) };
    }
    offset += 8 + length + padding;
  }
  return undefined;
}
