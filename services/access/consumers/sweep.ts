import { onOutage } from '../../../shared/bus/bus.ts';
import type { Grant } from '../../../shared/contracts/access.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { mayConsume } from '../../../shared/domain/access/authorize.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import type { GrantStore } from '../grant-store.ts';
import type { ConsumerApi } from './api.ts';
import { ownerOf } from './names.ts';

/** A grant that is held or has expired can come back, and its consumers then go on where they were. */
const hasLostConsumers = (grant: Grant | undefined): boolean =>
  grant !== undefined && !grant.held && (grant.revoked || !mayConsume(grant));

/** Deletes the consumers of callers that have been revoked or confined, until the signal aborts. */
export async function sweepConsumers(api: ConsumerApi, store: GrantStore, runtime: Runtime): Promise<void> {
  const { clock, signal } = runtime;
  let sweptRevision: number | undefined;

  async function sweep(): Promise<void> {
    const { revision } = store;
    for (const name of await api.names())
      if (hasLostConsumers(store.grants.get(ownerOf(name) ?? ''))) await api.delete(name);
    sweptRevision = revision;
  }

  const isDue = () => store.current && store.revision !== sweptRevision && !signal.aborted;
  while (await store.changed.until(isDue, Infinity, signal))
    await sweep().catch(onOutage(() => sleep(clock, TIMING.sweepMs, signal)));
}
