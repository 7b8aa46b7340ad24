import { basename } from 'node:path';
import { getReplayableV2Requests } from '../releases.ts';
import { decodeFields } from './protobuf.ts';
import { listWalFiles, parseFileIndex, readBatches, readNumber } from './raft-log.ts';
import { RECORD } from './wal.ts';

/** The v2 store keeps the members and the cluster's version under this path, and users' keys under others. */
const METADATA_PATH = '/0/';

/**
 * Says what kind of v2 request an entry of the raft log is, if it is one. No request of the v3 API has a second field.
 */
function classifyV2Request(entry: Buffer): 'metadata' | 'data' | undefined {
  const fields = decodeFields(entry);
  const data = fields?.get(4);
  const request = !fields?.get(1) && Buffer.isBuffer(data) ? decodeFields(data) : undefined;
  const [method, path] = [request?.get(2), request?.get(3)];
  if (!Buffer.isBuffer(method)) return undefined;
  return `${method}` === 'PUT' && `${path}`.startsWith(METADATA_PATH) ? 'metadata' : 'data';
}

/** Finds the index of the last entry since a member's raft snapshot at which this version of etcd would panic. */
export async function findUnreplayableEntry(
  dataFolder: string,
  version: string,
): Promise<number | undefined> {
  const replayed = getReplayableV2Requests(version);
  if (replayed === 'all') return undefined;
  let [snapshotIndex, entryIndex] = [0, 0];
  for (const file of (await listWalFiles(dataFolder)).reverse()) {
    for await (const batch of readBatches(file)) {
      for (const { type, data } of batch) {
        if (type === RECORD.snapshot) snapshotIndex = Math.max(snapshotIndex, readNumber(data, 1));
        const request = type === RECORD.entry ? classifyV2Request(data) : undefined;
        if (request && request !== replayed) entryIndex = Math.max(entryIndex, readNumber(data, 3));
      }
    }
    if (parseFileIndex(basename(file)) <= snapshotIndex) break;
  }
  return entryIndex > snapshotIndex ? entryIndex : undefined;
}
