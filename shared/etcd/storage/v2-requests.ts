import { basename } from 'node:path';
import { v2RequestsReplayedBy } from '../releases.ts';
import { fieldsOf } from './protobuf.ts';
import { batchesOf, filesOf, indexOf, numberIn } from './raft-log.ts';
import { RECORD } from './wal.ts';

/** The v2 store keeps the members and the cluster's version under this path, and users' keys under others. */
const METADATA_PATH = '/0/';

/** What kind of v2 request an entry of the raft log is, if it is one. No request of the v3 API has a second field. */
function v2RequestIn(entry: Buffer): 'metadata' | 'data' | undefined {
  const fields = fieldsOf(entry);
  const data = fields?.get(4);
  const request = !fields?.get(1) && Buffer.isBuffer(data) ? fieldsOf(data) : undefined;
  const [method, path] = [request?.get(2), request?.get(3)];
  if (!Buffer.isBuffer(method)) return undefined;
  return `${method}` === 'PUT' && `${path}`.startsWith(METADATA_PATH) ? 'metadata' : 'data';
}

/** The index of the last entry since a member's raft snapshot at which this version of etcd would panic, if any. */
export async function unreplayableEntryIn(dataFolder: string, version: string): Promise<number | undefined> {
  const replayed = v2RequestsReplayedBy(version);
  if (replayed === 'all') return undefined;
  let [snapshotIndex, entryIndex] = [0, 0];
  for (const file of (await filesOf(dataFolder)).reverse()) {
    for await (const batch of batchesOf(file)) {
      for (const { type, data } of batch) {
        if (type === RECORD.snapshot) snapshotIndex = Math.max(snapshotIndex, numberIn(data, 1));
        const request = type === RECORD.entry ? v2RequestIn(data) : undefined;
        if (request && request !== replayed) entryIndex = Math.max(entryIndex, numberIn(data, 3));
      }
    }
    if (indexOf(basename(file)) <= snapshotIndex) break;
  }
  return entryIndex > snapshotIndex ? entryIndex : undefined;
}
