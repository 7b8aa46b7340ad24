// This file knows what etcd keeps in the buckets of its database.

import { createHash } from 'node:crypto';
import type { FileHandle } from 'node:fs/promises';
import { bytesAt, withFile } from '../../runtime/files.ts';
import { parseMinor } from '../version.ts';
import { BoltReader } from './bolt.ts';

const CHUNK_BYTES = 512 * 1024;

/** The keys in the bucket `meta` that say up to which revision history has been dropped, or is being dropped. */
export const COMPACTED = { finished: 'finishedCompactRev', scheduled: 'scheduledCompactRev' };

/** Returns the key under which the bucket `key` holds a change: its revision, and its place in the transaction. */
export function revisionKey(revision: number, index = 0): Buffer {
  const key = Buffer.alloc(17, '_');
  key.writeBigUInt64BE(BigInt(revision), 0);
  key.writeBigUInt64BE(BigInt(index), 9);
  return key;
}

const parseRevision = (key: Buffer | undefined): number => Number(key?.readBigUInt64BE(0) ?? 1);

/** Returns the revision at which etcd would start on a database. A compaction may have removed its last change. */
async function readRevision(database: BoltReader): Promise<number> {
  const changes = await database.bucket('key');
  const last = changes && (await database.floor(changes));
  const compacted = await database.get(await database.bucket('meta'), COMPACTED.finished);
  return Math.max(parseRevision(last?.key), parseRevision(compacted));
}

/**
 * Returns the minor version of etcd, such as `3.6`, that a database belongs to, if it records one. The storage version
 * follows the cluster version by some seconds, also in a downgrade, and etcd refuses the file if either is newer than
 * itself. So this returns the newer of the two.
 */
async function readVersion(database: BoltReader): Promise<string | undefined> {
  const found = [
    await database.get(await database.bucket('cluster'), 'clusterVersion'),
    await database.get(await database.bucket('meta'), 'storageVersion'),
  ];
  const minors = found.flatMap((version) => parseMinor(version?.toString()) ?? []);
  return minors.length > 0 ? `3.${Math.max(...minors)}` : undefined;
}

export const describeDatabase = (path: string) =>
  withFile(path, async (file) => {
    const database = await BoltReader.open(file);
    return { dataVersion: await readVersion(database), lastRevision: await readRevision(database) };
  });

/** Streams a closed database as etcd streams a snapshot: first the pages in use, and then their SHA-256. */
export async function* streamAsSnapshot(file: FileHandle): AsyncGenerator<Uint8Array> {
  const { usedBytes } = await BoltReader.open(file);
  const hash = createHash('sha256');
  for (let at = 0; at < usedBytes; at += CHUNK_BYTES) {
    const chunk = await bytesAt(file, at, Math.min(CHUNK_BYTES, usedBytes - at));
    hash.update(chunk);
    yield chunk;
  }
  yield hash.digest();
}
