// This file encodes and decodes saved changes. The encoding is a stored format.

import protobuf from 'protobufjs';

/** `Event` and `KeyValue` are etcd's own messages, with only the fields that Quorate reads. `Lease` is etcd's too. */
const { root } = protobuf.parse(`
  syntax = "proto3";
  message Changes { string incarnation = 1; repeated Revision revisions = 2; repeated Lease leases = 3; }
  message Revision { int64 revision = 1; uint32 ageMs = 2; bool late = 3; repeated bytes events = 4; }
  message Lease { int64 id = 1; int64 ttl = 2; }
  message Event { bool isDelete = 1; bytes keyValue = 2; }
  message KeyValue { bytes key = 1; int64 modRevision = 3; int64 lease = 6; }`);

const ChangesType = root.lookupType('Changes');
const LeaseType = root.lookupType('Lease');
const EventType = root.lookupType('Event');
const KeyValueType = root.lookupType('KeyValue');

/** All the changes of one transaction. */
export interface Revision {
  revision: number;
  /** How long before the batch was handed over the agent saw this revision. */
  ageMs: number;
  /** The agent read this revision from etcd's history, so it may be much older than `ageMs` says. */
  late: boolean;
  /** The events as etcd's watch sent them. */
  events: Uint8Array[];
}

export interface Lease {
  /** In decimal, since it can exceed 2^53. */
  id: string;
  /** The seconds for which it was granted. */
  ttl: number;
}

export interface Changes {
  incarnation: string;
  revisions: Revision[];
  /** The leases that these or earlier revisions attach keys to, as far as the agent has just found them out. */
  leases: Lease[];
}

export interface KeyValue {
  /** One character for each byte, so that it can be the key of a map. */
  key: string;
  modRevision: number;
  lease: string | undefined;
}

/** A 64-bit integer as protobufjs gives it. Its text is exact, and is slow to make. */
export interface Long {
  toNumber(): number;
}

type Decoded<T, Longs extends keyof T> = Omit<T, Longs> & Record<Longs, Long>;

const decode = <T>(type: protobuf.Type, bytes: Uint8Array) => type.decode(bytes) as T;

export const encodeChanges = (changes: Changes): Uint8Array => ChangesType.encode(changes).finish();

export const encodeLease = (lease: Lease): Uint8Array => LeaseType.encode(lease).finish();

export function decodeChanges(bytes: Uint8Array): Changes {
  const { incarnation, revisions, leases } = decode<{
    incarnation: string;
    revisions: Decoded<Revision, 'revision'>[];
    leases: Decoded<Lease, 'id' | 'ttl'>[];
  }>(ChangesType, bytes);
  return {
    incarnation,
    revisions: revisions.map(({ revision, ageMs, late, events }) => ({
      revision: revision.toNumber(),
      ageMs,
      late,
      events,
    })),
    leases: leases.map(({ id, ttl }) => ({ id: `${id}`, ttl: ttl.toNumber() })),
  };
}

/** `keyValue` is also exactly what etcd stores in its database for that event. */
export const decodeEvent = (bytes: Uint8Array) =>
  decode<{ isDelete: boolean; keyValue: Uint8Array }>(EventType, bytes);

export function decodeKeyValue(bytes: Uint8Array): KeyValue {
  const { key, modRevision, lease } = decode<
    Decoded<{ key: Buffer } & Omit<KeyValue, 'key'>, 'modRevision' | 'lease'>
  >(KeyValueType, bytes);
  // An absent key is an empty array. The entry with which a restore raises the revision has none.
  return {
    key: key.length > 0 ? key.toString('latin1') : '',
    modRevision: modRevision.toNumber(),
    lease: lease.toNumber() === 0 ? undefined : `${lease}`,
  };
}
