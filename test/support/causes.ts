import { memberOn } from './health.ts';
import type { Site } from './site.ts';

/** Waits until a host's member is blocked with this code, and returns the reason. */
export async function waitUntilBlocked(site: Site, cluster: string, host: string, code: string) {
  const view = await site.viewWhere(cluster, (view) => {
    const { stage, reason } = memberOn(view, host);
    return stage === 'blocked' && reason?.code === code;
  });
  return memberOn(view, host).reason;
}
