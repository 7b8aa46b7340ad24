import { Site } from '../../support/site.ts';

const open = new Set<Site>();

/** Runs `work` on a site of its own, and shows the services' logs if it fails. */
export async function withSite<T>(work: (site: Site) => Promise<T>): Promise<T> {
  const site = await Site.create();
  open.add(site);
  try {
    return await work(site);
  } catch (error) {
    if (open.has(site)) console.error(site.transcript());
    throw error;
  } finally {
    if (open.delete(site)) await site.close();
  }
}

/** For Ctrl-C, which does not reach the members: they run detached. */
export async function closeSites(): Promise<void> {
  const sites = [...open];
  open.clear();
  await Promise.all(sites.map((site) => site.close()));
}
