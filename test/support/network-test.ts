import { Network, whyNoNetwork } from './network.ts';
import { test as base } from './test.ts';

const obstacle = whyNoNetwork();
if (obstacle) console.warn(`Skipping tests on namespaced hosts: ${obstacle}.`);

/**
 * `test` with a `network`, and a `site` whose server runs. It is skipped, with the reason, where no network can be
 * made.
 */
export const test = base.extend<{ network: Network }>({
  network: async ({ site, skip }, use) => {
    if (obstacle) skip(obstacle);
    const [network] = await Promise.all([Network.create(site), site.startServer()]);
    await use(network);
  },
});
