import { type Endpoint, EtcdError, orError } from '../../etcd/client.ts';
import type { Attempt, Execute, StepContext } from '../../execution/context.ts';
import { waitForOwnEtcd } from '../../execution/errors.ts';
import { makeSafeToStop } from '../../execution/guarded-call.ts';

/** A member reports a quorum for some seconds after it is cut off, so only a new read ends the step. */
async function awaitQuorum(self: Endpoint, { etcd, own }: StepContext): Promise<Attempt> {
  if ((await orError(etcd.read(self))) instanceof EtcdError) {
    const { host } = self;
    const message = `${host} has been defragmented, and its turn ends once it serves a read through the quorum`;
    const hint = `If this lasts, check that ${host} and the other members can reach each other.`;
    return { state: 'outage', reason: { code: 'step-running', host, message, hint } };
  }
  // The report that says that the step is done should carry the new size.
  await own.probeStatus();
  return { state: 'done' };
}

export const executeDefrag: Execute<'defrag'> = async (action, context) => {
  const { etcd, own, notes, signal, stillOpen } = context;
  const self = own.endpoint();
  if (!self) return waitForOwnEtcd(action, own);
  if (notes.has('defragmented')) return awaitQuorum(self, context);

  // The compaction comes first, since it decides how much space is needed. It is made only once, so that a step that
  // has to wait does not keep cutting off watchers.
  if (action.compact && !notes.has('compacted')) {
    await etcd.read(self);
    const { revision = 0 } = await etcd.status(self);
    if (!stillOpen()) return { state: 'again' };
    if (revision) await etcd.compact(self, revision, signal);
    notes.set('compacted', revision);
  }
  const lackOfRoom = await own.checkDefrag(await etcd.status(self));
  if (lackOfRoom) return { state: 'outage', reason: lackOfRoom };

  const safety = await makeSafeToStop(action, context);
  if (safety.state !== 'done') return safety;
  if (!stillOpen()) return { state: 'again' };
  context.onBegun();
  await etcd.defragment(self, signal);
  notes.set('defragmented', context.clock.now());
  return awaitQuorum(self, context);
};
