// This file watches all of a member's keys. etcd3's own watches decode every event, and start again on their own after
// an error, so this uses gRPC directly.

import { type Channel, ChannelCredentials, Client, Metadata } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { decodeEvent, decodeKeyValue, type Long } from '../../../shared/etcd/changes.ts';
import type { Watched } from '../../../shared/etcd/client.ts';
import { ignore } from '../../../shared/runtime/ignore.ts';

const { root } = protobuf.parse(`
  syntax = "proto3";
  message Request { Create create = 1; }
  message Create { bytes key = 1; bytes rangeEnd = 2; int64 startRevision = 3; bool fragment = 8; }
  message Header { int64 revision = 3; }
  message Response {
    Header header = 1; bool canceled = 4; int64 compactRevision = 5; string cancelReason = 6; bool fragment = 7;
    repeated bytes events = 11;
  }`);
const RequestType = root.lookupType('Request');
const ResponseType = root.lookupType('Response');

interface Response {
  header: { revision: Long };
  canceled: boolean;
  compactRevision: Long;
  cancelReason: string;
  /** More of the same response follows. */
  fragment: boolean;
  events: Buffer[];
}

/** As both ends of a range, this means every key. */
const ALL_KEYS = Buffer.of(0);

/** Yields whole revisions. The first result is empty, and shows that etcd has accepted the watch. */
export async function* watchAllKeys(
  channel: Channel,
  startRevision: number,
  token: string | undefined,
): AsyncGenerator<Watched[], void> {
  const metadata = new Metadata();
  if (token !== undefined) metadata.set('token', token);
  const client = new Client(channel.getTarget(), ChannelCredentials.createInsecure(), {
    channelOverride: channel,
  });
  const stream = client.makeBidiStreamRequest(
    '/etcdserverpb.Watch/Watch',
    (request: object) => Buffer.from(RequestType.encode(request).finish()),
    (bytes): unknown => ResponseType.decode(bytes),
    metadata,
  );
  // Without fragments, one response could hold a thousand revisions of any size.
  stream
    .on('error', ignore)
    .write({ create: { key: ALL_KEYS, rangeEnd: ALL_KEYS, startRevision, fragment: true } });
  const revisions: Watched[] = [];
  try {
    for await (const response of stream as AsyncIterable<Response>) {
      if (response.compactRevision.toNumber() > 0)
        throw new Error('etcdserver: mvcc: required revision has been compacted');
      if (response.canceled) throw new Error(response.cancelReason);
      const newest = response.header.revision.toNumber();
      for (const event of response.events) {
        const { modRevision: revision, lease } = decodeKeyValue(decodeEvent(event).keyValue);
        if (revisions.at(-1)?.revision !== revision)
          revisions.push({ revision, late: revision < newest, events: [], leases: [] });
        revisions.at(-1)?.events.push(event);
        if (lease) revisions.at(-1)?.leases.push(lease);
      }
      // A fragment may end in the middle of a revision.
      yield revisions.splice(0, response.fragment ? revisions.length - 1 : Infinity);
    }
  } finally {
    stream.cancel();
  }
}
