import { expect, test } from 'vitest';
import { BusError } from '../../../shared/bus/bus.ts';
import { TIMING } from '../../../shared/contracts/timing.ts';
import { Quorate } from '../../../shared/sdk/client.ts';
import { virtualClock } from '../../support/virtual-clock.ts';

test('reading events slows down and gives up when the log says where it ends, but cannot be read', async () => {
  let reads = 0;
  const clock = virtualClock();
  function read() {
    if (clock.time > 3 * TIMING.commandPatienceMs) throw new Error('it does not give up');
    reads++;
    throw new BusError('no consumer can be made');
  }
  const bus = { onConnect: () => () => undefined, log: { lastSeq: async () => 1, read } };
  await expect(new Quorate(bus, clock).events().next()).rejects.toMatchObject({ code: 'unreachable' });
  expect(reads).toBeLessThan(20);
});
