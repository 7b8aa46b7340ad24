import type { Reason } from '../../../shared/contracts/errors.ts';
import type { Snapshot, SnapshotOrder } from '../../../shared/contracts/snapshots.ts';
import { subjects } from '../../../shared/contracts/subjects.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type SnapshotEstimate, TakeOpened, type TakeRequest } from '../../../shared/contracts/transfer.ts';
import type { Cluster } from '../../../shared/domain/model/state.ts';
import { bytes } from '../../../shared/runtime/words.ts';
import { ask, pull, type TransferContext, type TransferTarget } from '../../../shared/transfer/chunks.ts';
import { agentSilent, type Source } from './sources.ts';
import type { SnapshotStore } from './store.ts';

interface TakeOptions {
  cluster: Cluster;
  order: SnapshotOrder;
  /** The snapshot's position among the cluster's other snapshots. */
  place: Pick<Snapshot, 'serial' | 'day'>;
  source: Source;
  onProgress(progress: Reason): void;
}

/** Pulls one snapshot from an agent into the store. */
export async function pullSnapshot(
  context: TransferContext,
  store: SnapshotStore,
  options: TakeOptions,
): Promise<Snapshot> {
  const { cluster, order, place, source } = options;
  const { host, member } = source;
  const transfer = context.random.id();
  const urgent = order.salvage !== undefined || order.cause === 'repair';
  const agent: TransferTarget = {
    subject: subjects.takeSnapshot(host, source.boot),
    silent: (why) => agentSilent(host, why),
    // Another voter can be asked, so there is no need to wait long for an agent that may have restarted.
    patienceMs: order.salvage ? undefined : TIMING.silenceMs,
  };
  const reportProgress = (news: Pick<Reason, 'code' | 'message'>) =>
    options.onProgress({ ...news, host, hint: 'Nothing to do.' });

  try {
    reportProgress({
      code: 'snapshot-asked',
      message: order.salvage
        ? `${host} is making a snapshot from its member's data`
        : `asking ${host} for a snapshot`,
    });
    const open: TakeRequest = {
      do: 'open',
      transfer,
      member,
      salvage: order.salvage !== undefined,
      describe: !urgent,
    };
    let estimate: SnapshotEstimate | undefined;
    while (!estimate) ({ outlook: estimate } = await ask(context, agent, open, TakeOpened));
    const { bytes: expected = 0, ...origin } = estimate;
    // etcd has begun the snapshot by now, so it holds nothing that was written after this time.
    const takenAt = context.clock.wall().toISOString();

    const draft = await store.begin(cluster.name, expected, `the snapshot from ${host}`, { urgent });
    try {
      let received = 0;
      const read = (chunk: number, from: number): TakeRequest => ({ do: 'read', transfer, chunk, from });
      for await (const chunk of pull(context, agent, read)) {
        await draft.append(chunk);
        received += chunk.length;
        const total = expected > 0 ? ` of ${bytes(Math.max(expected, received))}` : '';
        reportProgress({
          code: 'snapshot-receiving',
          message: `receiving a snapshot from ${host}: ${bytes(received)}${total}`,
        });
      }
      const { id, cause } = order;
      return await draft.commit(() => ({
        id,
        cause,
        takenAt,
        ...place,
        incarnation: cluster.incarnation,
        host,
        ...origin,
      }));
    } finally {
      await draft.discard();
    }
  } finally {
    context.bus.publish(agent.subject, { do: 'close', transfer } satisfies TakeRequest);
  }
}
