// This file applies saved changes to a snapshot's database. It copies the records that etcd itself made of them, so each
// key keeps its revisions, its version and its lease, which no sequence of calls to etcd could reproduce once history has
// been compacted.

import type { FileHandle } from 'node:fs/promises';
import { type Changes, decodeEvent, decodeKeyValue, encodeLease } from '../changes.ts';
import { BoltReader, type Item } from './bolt.ts';
import { BoltWriter, type Items } from './bolt-writer.ts';
import { COMPACTED, revisionKey } from './database.ts';

/** The seconds for a lease whose agent could not find out how long it was granted for, mostly since it had ended. */
export const UNKNOWN_TTL = 60;

/** Yields each revision after the base's exactly once and in order. It is called twice. */
export type ReadChanges = () => AsyncIterable<Changes>;

/** The last change of a key. */
interface LastChange {
  revision: number;
  index: number;
  isDelete: boolean;
  lease: string | undefined;
}

async function findLastChanges(read: ReadChanges) {
  const lastChanges = new Map<string, LastChange>();
  const ttls = new Map<string, number>();
  for await (const { revisions, leases } of read()) {
    for (const { id, ttl } of leases) ttls.set(id, ttl);
    for (const { revision, events } of revisions) {
      for (const [index, event] of events.entries()) {
        const { isDelete, keyValue } = decodeEvent(event);
        const { key, lease } = decodeKeyValue(keyValue);
        lastChanges.set(key, { revision, index, isDelete, lease });
      }
    }
  }
  return { lastChanges, ttls };
}

/** Only the last version of a changed key is kept. With all of them, the database could be far over etcd's quota. */
async function* mergeKeys(
  base: AsyncIterable<Item[]>,
  read: ReadChanges,
  lastChanges: Map<string, LastChange>,
): AsyncIterable<Item[]> {
  for await (const items of base)
    yield items.filter(({ value }) => !lastChanges.has(decodeKeyValue(value).key));
  for await (const { revisions } of read()) {
    yield revisions.flatMap(({ revision, events }) =>
      events.flatMap((event, index) => {
        const { keyValue } = decodeEvent(event);
        const last = lastChanges.get(decodeKeyValue(keyValue).key);
        const survives = last?.revision === revision && last.index === index && !last.isDelete;
        return survives ? { key: revisionKey(revision, index), value: keyValue } : [];
      }),
    );
  }
}

function leaseItem(id: string, ttl: number): Item {
  const key = Buffer.alloc(8);
  key.writeBigInt64BE(BigInt(id));
  return { key, value: encodeLease({ id, ttl }) };
}

/** Merges the items of small buckets. A later source replaces the keys of an earlier one. */
async function* overlay(...sources: Items[]): AsyncIterable<Item[]> {
  const merged = new Map<string, Item>();
  for (const source of sources)
    for await (const items of source) for (const item of items) merged.set(item.key.toString('hex'), item);
  yield [...merged.values()].sort((a, b) => a.key.compare(b.key));
}

/** Writes to `target` the database of `source` as it was at `revision`, with all earlier history marked as compacted. */
export async function replayChanges(
  source: FileHandle,
  target: FileHandle,
  read: ReadChanges,
  revision: number,
  signal: AbortSignal,
): Promise<{ unknownLeases: number }> {
  const { lastChanges, ttls } = await findLastChanges(read);
  // etcd would keep a key for ever if its lease were missing.
  const attached = [...new Set([...lastChanges.values()].flatMap(({ lease }) => lease ?? []))];
  const fallbacks = attached.map((id) => leaseItem(id, UNKNOWN_TTL));
  const known = attached.filter((id) => ttls.has(id)).map((id) => leaseItem(id, ttls.get(id) ?? UNKNOWN_TTL));
  const marks = Object.values(COMPACTED).map((name) => ({
    key: Buffer.from(name),
    value: revisionKey(revision),
  }));
  const edits = new Map<string, (items: AsyncIterable<Item[]>) => Items>([
    ['key', (items) => mergeKeys(items, read, lastChanges)],
    ['lease', (items) => overlay([fallbacks], items, [known])],
    ['meta', (items) => overlay(items, [marks])],
  ]);

  const reader = await BoltReader.open(source);
  const writer = new BoltWriter(target, reader.pageBytes);
  async function* walk(bucket: Buffer): AsyncIterable<Item[]> {
    for await (const items of reader.walk(bucket)) {
      signal.throwIfAborted();
      yield items;
    }
  }
  for await (const buckets of reader.walk(reader.root)) {
    for (const { key: name, value: bucket } of buckets)
      await writer.writeBucket(name, edits.get(name.toString())?.(walk(bucket)) ?? walk(bucket));
  }
  await writer.finish();
  const leases = await reader.bucket('lease');
  let unknownLeases = 0;
  for (const id of attached.filter((it) => !ttls.has(it))) {
    const { key } = leaseItem(id, 0);
    const inBase = leases && (await reader.floor(leases, key));
    if (!inBase?.key.equals(key)) unknownLeases++;
  }
  return { unknownLeases };
}
