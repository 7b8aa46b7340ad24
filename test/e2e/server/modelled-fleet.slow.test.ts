import { expect } from 'vitest';
import { clusterName, ModelledFleet } from '../../support/fleet.ts';
import { test } from '../../support/test.ts';

// Only the benchmark `fleet` uses these hosts otherwise, so nothing else shows when they fall behind the agent's ports.
test('the modelled hosts of the benchmarks form healthy clusters on a real server', async ({ site }) => {
  const fleet = new ModelledFleet(site, 2);
  await fleet.start();
  const formed = fleet.formAll();
  for (const index of [0, 1]) await site.viewWhere(clusterName(index), ({ health }) => health === 'healthy');
  await formed;
  expect((await site.quorate.clusters()).map(({ warnings }) => warnings)).toEqual([[], []]);
});
