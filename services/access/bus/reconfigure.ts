import { BusError } from '../../../shared/bus/bus.ts';
import { NatsBus } from '../../../shared/bus/nats/bus.ts';
import type { Destination } from '../../../shared/bus/nats/login.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import type { OwnBus } from '../../bus/nats-server.ts';

/** Tells whether a caller gets an answer from the gateway. */
async function getsAnswer(caller: Destination): Promise<boolean> {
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
 * Reconfigures the bus, and checks as `caller` that it still works. If a request crosses accounts while nats-server
 * 2.9 reloads, the server can drop every answer to every caller until its next reload. More hosts make a reload longer
 * and that fault likelier. The last resort is a restart, which no request can disturb. nats-server 2.10.27 does not
 * have the fault.
 */
export async function reconfigureChecked(
  bus: OwnBus,
  accessConfig: string,
  caller: Destination | undefined,
): Promise<void> {
  await bus.reconfigure(accessConfig);
  if (!bus.needsReloadCheck || !caller || (await getsAnswer(caller))) return;
  await bus.reload();
  if (!(await getsAnswer(caller)))
    await bus.restart('nats-server passes on no answers since it reloaded, as 2.9 can');
}
