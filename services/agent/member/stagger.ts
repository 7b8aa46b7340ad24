import type { JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Endpoint, EtcdError, orError } from '../../../shared/etcd/client.ts';
import { peerEndpoints } from '../../../shared/execution/endpoints.ts';
import { childOf } from '../../../shared/runtime/abort.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import type { AgentDeps } from '../deps.ts';

/**
 * Holds a founder back for as long as its etcd could stall with another's.
 *
 * A new etcd listens, asks its peers one by one in the order of their URLs until one answers, and only then serves.
 * Two that ask each other wait out a timeout. The first founder is the first to be asked, so once it serves, all the
 * others may start together. Where it is late, and among witnesses, each follows the one before it.
 */
export async function stagger(
  assignment: JoinedAssignment,
  pollMs: () => number,
  { clock, etcd, signal }: AgentDeps,
): Promise<void> {
  const order = assignment.identity.initialCluster.map(({ host }) => host);
  const place = order.indexOf(assignment.host);
  const leads = [order[place - 1], ...(place > 1 && !assignment.witness ? [order[0]] : [])];
  const ahead = peerEndpoints(assignment).filter(({ host }) => leads.includes(host));
  if (ahead.length === 0) return;
  const over = childOf(signal);
  const served = async (founder: Endpoint) => {
    while (!over.signal.aborted && (await orError(etcd.probePeer(founder))) instanceof EtcdError) {
      await sleep(clock, pollMs(), over.signal);
    }
  };
  await Promise.race([...ahead.map(served), sleep(clock, place * TIMING.founderTurnMs, over.signal)]);
  over.abort();
}
