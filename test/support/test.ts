import { test as base } from 'vitest';
import { Site } from './site.ts';

/** vitest's `test`, with a `site` that is torn down afterwards and shows its logs if the test fails. */
export const test = base.extend<{ site: Site }>({
  site: async ({ task }, use) => {
    const site = await Site.create();
    await use(site);
    if (task.result?.state === 'fail') console.error(site.transcript());
    await site.close();
  },
});
