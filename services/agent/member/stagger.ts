import type { JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { type Endpoint, EtcdError, orError } from '../../../shared/etcd/client.ts';
import { peerEndpoints } from '../../../shared/execution/endpoints.ts';
import { childController } from '../../../shared/runtime/abort.ts';
import { sleep } from '../../../shared/runtime/clock.ts';
import type { AgentDeps } from '../deps.ts';

/**
 * Delays a founder's start for as long as its etcd could block with another's.
 *
 * A new etcd listens, asks its peers in URL order until one answers, and only then serves. Two that ask each other wait
 * for a timeout. The first founder is asked first, so once it serves, all the others may start together. If it is late,
 * and among witnesses, each founder follows the one before it.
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
  const done = childController(signal);
  const waitUntilServing = async (founder: Endpoint) => {
    while (!done.signal.aborted && (await orError(etcd.probePeer(founder))) instanceof EtcdError) {
      await sleep(clock, pollMs(), done.signal);
    }
  };
  await Promise.race([
    ...ahead.map(waitUntilServing),
    sleep(clock, place * TIMING.founderTurnMs, done.signal),
  ]);
  done.abort();
}
