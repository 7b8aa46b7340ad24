import { afterAll, test as base, beforeAll } from 'vitest';
import { Site } from './site.ts';

/** Destroys a cluster, and waits until its members have retired. */
export async function destroy(site: Site, cluster: string) {
  const { incarnation } = await site.quorate.cluster(cluster);
  await (await site.quorate.send(cluster, 'destroy', { confirm: incarnation })).wait();
}

/**
 * Returns a `test` whose `site` is set up once for the file, since services cost more to start than clusters. Whatever
 * a test forms is destroyed after it, so these tests cannot be concurrent.
 */
export function testOnSharedSite(setUp: (site: Site) => Promise<unknown>) {
  let site: Site;
  beforeAll(async () => {
    site = await Site.create();
    await setUp(site);
  });
  afterAll(() => site.close());
  return base.extend<{ site: Site }>({
    site: async ({ task }, use) => {
      await use(site);
      if (task.result?.state === 'fail') console.error(site.transcript());
      await Promise.all((await site.quorate.clusters()).map(({ name }) => destroy(site, name)));
    },
  });
}
