// These tests look at a cluster between the faults of a member that keeps failing.

import { expect, test } from 'vitest';
import type { ClusterView } from '../../shared/contracts/views.ts';
import { defineScenario, type ScenarioContext } from './scenarios.ts';

const HOSTS = ['a', 'b', 'c'];

/** Makes a fault on c three times, and returns the view a few seconds after the last has ended. */
async function viewBetween(strike: (context: ScenarioContext) => Promise<unknown>) {
  let between: ClusterView;
  const { violations, transcript, view } = await defineScenario(HOSTS, async (context) => {
    const { world, operator, complete } = context;
    await complete('form', { hosts: HOSTS, tls: 'off' });
    await world.run(3000);
    for (let turn = 0; turn < 3; turn++) {
      await strike(context);
      await world.run(7000);
    }
    between = await world.time.drive(operator.view('x'));
    await world.run(30_000);
  })();
  expect(violations, transcript.join('\n')).toEqual([]);
  expect(view).toMatchObject({ health: 'healthy', warnings: [] });
  return between;
}

test('a member whose host keeps losing its power is not healthy in between', async () => {
  const view = await viewBetween(async ({ world }) => {
    world.powerOff('c');
    await world.run(3000);
    world.boot('c');
  });
  expect(view).toMatchObject({
    health: 'degraded',
    failureTolerance: 0,
    warnings: [{ code: 'crash-loop', host: 'c', message: expect.stringContaining('3 times in 20 seconds') }],
  });
});

test('a member whose link flaps is named, and its peers are not', async () => {
  const view = await viewBetween(async ({ world }) => {
    const links = ['a', 'b'].map((peer) => [peer, 'c']);
    world.network.setCut(links, true);
    await world.run(4000);
    world.network.setCut(links, false);
  });
  expect(view.warnings).toMatchObject([
    {
      code: 'member-flapping',
      host: 'c',
      message: expect.stringMatching(/a and b .* 3 times .* the network/),
    },
  ]);
});

test('a member whose process keeps freezing is not taken for a bad link', async () => {
  const view = await viewBetween(async ({ world }) => {
    const [group] = world.network.groups.values();
    const node = [...group.nodes].find(({ host }) => host === 'c');
    for (const frozen of [true, false]) {
      Object.assign(node, { frozen, thawedAt: world.time.now });
      group.settle();
      if (frozen) await world.run(4000);
    }
  });
  expect(view.warnings).toMatchObject([
    { code: 'member-flapping', host: 'c', message: expect.stringContaining('its process stalls') },
  ]);
});

test('reboots of a drained host are no fault', async () => {
  const view = await viewBetween(async ({ world, operator }) => {
    await world.time.drive(operator.send('c', 'drain', {}));
    await world.run(10_000, () => operator.awaited.size === 0);
    world.powerOff('c');
    await world.run(4000);
    world.boot('c');
    await world.time.drive(operator.send('c', 'undrain', {}));
  });
  expect(view).toMatchObject({ health: 'healthy', warnings: [] });
});
