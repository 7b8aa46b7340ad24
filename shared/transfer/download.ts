import { createHash } from 'node:crypto';
import { QuorateError, type Reason } from '../contracts/errors.ts';
import type { Snapshot } from '../contracts/snapshots.ts';
import { subjects } from '../contracts/subjects.ts';
import { TRANSFER } from '../contracts/transfer.ts';
import { snapshotDamaged } from '../reasons/snapshots.ts';
import { pull, type TransferContext } from './chunks.ts';

export const serverSilent = (why: string): Reason => ({
  code: 'unreachable',
  message: `no server answers for snapshots (${why})`,
  hint: 'Check that "quorate server" runs on this bus. Running clusters do not depend on it.',
});

/**
 * Yields the bytes of a stored snapshot in order. They are valid only if the generator ends without throwing, because
 * its last action is to compare their hash with the one recorded when the snapshot was stored.
 */
export async function* download(
  context: TransferContext,
  cluster: string,
  snapshot: Snapshot,
  subject = subjects.snapshotRequest(cluster, 'read'),
): AsyncGenerator<Uint8Array, void> {
  const { id } = snapshot;
  const server = { subject, silent: serverSilent };
  const count = Math.ceil(snapshot.bytes / TRANSFER.chunkBytes);
  const hash = createHash('sha256');
  let bytes = 0;
  for await (const chunk of pull(context, server, (chunk) => ({ id, chunk }), count)) {
    hash.update(chunk);
    bytes += chunk.length;
    yield chunk;
  }
  if (hash.digest('hex') === snapshot.sha256) return;
  const how =
    bytes === snapshot.bytes ? 'its SHA-256 has changed' : `it has ${bytes} bytes, and had ${snapshot.bytes}`;
  throw new QuorateError(snapshotDamaged(cluster, id, how));
}
