import type { Readable } from 'node:stream';
import type { Etcd3, ISnapshotResponse } from 'etcd3';
import { messageOf } from '../../../shared/contracts/errors.ts';
import { EtcdError } from '../etcd.ts';

/** What etcd3's type leaves out. */
type Call = Readable & { cancel(): void };

/**
 * A member's database and its SHA-256, read no faster than they are consumed. `connect` gives a client of its own,
 * which this closes: on a shared one, probes would queue behind the snapshot.
 */
export async function* streamSnapshot(
  connect: () => Etcd3,
  signal: AbortSignal,
): AsyncGenerator<Uint8Array, void> {
  const client = connect();
  let call: Call | undefined;
  const cancel = () => call?.cancel();
  try {
    call = (await client.maintenance.snapshot()) as unknown as Call;
    signal.addEventListener('abort', cancel);
    signal.throwIfAborted();
    for await (const { blob } of call as AsyncIterable<ISnapshotResponse>) yield blob;
  } catch (error) {
    const said = /etcdserver: .*/.exec(messageOf(error))?.[0];
    throw new EtcdError(said ? 'refused' : 'unreachable', said ?? messageOf(error));
  } finally {
    signal.removeEventListener('abort', cancel);
    cancel();
    client.close();
  }
}
