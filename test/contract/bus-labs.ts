import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Bus } from '../../shared/bus/bus.ts';
import { NatsBus } from '../../shared/bus/nats/bus.ts';
import { type Random, systemRandom } from '../../shared/runtime/random.ts';
import { Broker } from '../sim/fakes/broker.ts';
import { MemoryBus } from '../sim/fakes/bus.ts';
import type { Site } from '../support/site.ts';
import { type Poller, realPoller, type Simulation } from './sides.ts';

/** Lets a test control the NATS server, real or fake. The server starts out running, with no log. */
export interface BusLab extends Poller {
  random: Random;
  /** Returns a new client, which connects in the background. */
  open(): Bus;
  crash(): Promise<unknown>;
  restart(): Promise<unknown>;
  /** Deletes the server's data. The server must be down. */
  wipe(): Promise<unknown>;
}

export function memoryBus({ time, dice, process, pace }: Simulation): BusLab {
  const broker = new Broker(time, dice);
  return {
    ...pace,
    random: dice,
    open: () => new MemoryBus(broker, process),
    crash: async () => broker.crash(),
    restart: async () => Object.assign(broker, { up: true }),
    wipe: async () => Object.assign(broker, { entries: undefined }),
  };
}

export async function natsBus(site: Site): Promise<BusLab> {
  await site.startNats();
  return {
    ...realPoller,
    random: systemRandom,
    open() {
      const bus = NatsBus.open({ locate: async () => ({ url: site.natsUrl }), name: 'contract' });
      site.onClose(() => bus.close());
      return bus;
    },
    crash: () => site.services.get('nats').stop(),
    restart: () => site.startNats(),
    wipe: () => rm(join(site.dir, 'nats'), { recursive: true }),
  };
}
