import { once } from 'node:events';
import { createServer } from 'node:net';
import type { Site } from './site.ts';
import { until } from './until.ts';

/** This port lies just below the blocks that sites reserve. */
const LOCK_PORT = 9999;

/**
 * Keeps other tests from running `quorate dev` until this site has closed. Each would pick the same ports,
 * which lie outside any site's block and are free again between two starts.
 */
export async function claimDevPorts(site: Site) {
  const lock = await until(
    'no other test runs quorate dev',
    async () => {
      const server = createServer().listen(LOCK_PORT, '127.0.0.1');
      await once(server, 'listening');
      return server;
    },
    80_000,
  );
  site.onClose(() => lock.close());
}
