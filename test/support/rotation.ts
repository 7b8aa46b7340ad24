import type { Site } from './site.ts';
import { until } from './until.ts';

/** Resolves once a rotation of a cluster's CAs waits for this application to renew. */
export const renewalAwaited = (site: Site, cluster: string, name: string) =>
  until(
    `the rotation waits for ${name}`,
    async () =>
      (await site.quorate.cluster(cluster)).operation?.waitingFor.some(
        ({ code, message }) => code === 'application-pending' && message.includes(name),
      ),
    90_000,
  );
