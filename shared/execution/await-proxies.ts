import { TIMING } from '../contracts/timing.ts';
import { sleep } from '../runtime/clock.ts';
import type { StepContext } from './context.ts';

/**
 * Gives the proxies time to leave the member that a step is about to stop. Its gRPC clients need no time, but etcd
 * closes the connection of an HTTP client without a warning, and a request that is on its way then fails.
 */
export async function awaitProxies({ assignment, clock, notes, signal }: StepContext): Promise<void> {
  if (assignment.peers.length < 2 || notes.has('proxies-left')) return;
  await sleep(clock, TIMING.leaveMemberMs, signal);
  notes.set('proxies-left', clock.now());
}
