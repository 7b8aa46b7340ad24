import { BusError } from '../../../shared/bus/bus.ts';
import { NatsBus } from '../../../shared/bus/nats/bus.ts';
import type { Destination } from '../../../shared/bus/nats/login.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { OwnBus } from '../../bus/nats-server.ts';

/** Whether a caller gets an answer from the gateway. */
async function answers(caller: Destination): Promise<boolean> {
  let bus: NatsBus | undefined;
  try {
    bus = await NatsBus.connect({ locate: async () => caller, name: 'quorate self-check' });
    await bus.request('$JS.API.INFO', {}, TIMING.requestTimeoutMs);
    return true;
  } catch (error) {
    if (error instanceof BusError) return false;
    throw error;
  } finally {
    await bus?.close();
  }
}

/**
 * If a request crosses accounts while nats-server 2.9 reloads, it can from then on drop every answer to every caller,
 * until its next reload. The more hosts, the longer a reload and the likelier that is. So the outcome is tried
 * as `caller`, and a restart, which no request can disturb, is the last resort. 2.10.27 drops nothing.
 */
export async function reconfigureChecked(
  bus: OwnBus,
  guard: string,
  caller: Destination | undefined,
): Promise<void> {
  await bus.reconfigure(guard);
  if (!bus.reloadsBadly || !caller || (await answers(caller))) return;
  await bus.reload();
  if (!(await answers(caller)))
    await bus.restart('nats-server passes on no answers since it reloaded, as 2.9 can');
}
