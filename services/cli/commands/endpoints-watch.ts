import { errorMessage } from '../../../shared/contracts/errors.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { Notifier } from '../../../shared/runtime/notifier.ts';
import { backoffMs, systemRandom } from '../../../shared/runtime/random.ts';
import type { Runtime } from '../../../shared/runtime/runtime.ts';
import { interruption } from '../../../shared/runtime/signals.ts';
import { requireName } from '../../../shared/sdk/channel.ts';
import { createLogger } from '../../../shared/service/logger.ts';
import { ServiceGroup } from '../../../shared/service/service-group.ts';
import { escapeControls, print } from '../../../shared/terminal/print.ts';
import { type Delivery, deliverEndpoints, isSameSet } from '../endpoints-file.ts';
import type { ClientFlags } from '../flags.ts';
import { followCluster } from '../follow-cluster.ts';

const RETRY_BACKOFF = { firstMs: 1000, maxMs: 30_000 };

/** Prints and delivers a cluster's endpoints, at once and after each change, until the process is interrupted. */
export async function watchEndpoints(cluster: string, flags: ClientFlags & Delivery): Promise<void> {
  const name = requireName('cluster', cluster);
  const logger = createLogger(flags);
  const log = logger.child({ cluster: name });
  const changed = new Notifier(systemClock);
  let latest: string[] | undefined;

  /** This runs beside the watch, so that a command that keeps failing is always retried with the newest endpoints. */
  async function deliver({ signal }: Runtime): Promise<void> {
    let delivered: string[] | undefined;
    for (let failures = 0; !signal.aborted; ) {
      const urls = latest;
      const next = changed.listen();
      try {
        if (urls && urls !== delivered) await deliverEndpoints(flags, name, urls, signal);
        delivered = urls;
        failures = 0;
      } catch (error) {
        failures++;
        if (!signal.aborted) log.error(errorMessage(error));
      }
      await next(failures > 0 ? backoffMs(RETRY_BACKOFF, failures, systemRandom) : Infinity, signal);
    }
  }

  await new ServiceGroup(logger, interruption()).run(async (services) => {
    await services.startAll([[{}, deliver]]);
    for await (const { endpoints, tls } of followCluster(name, flags, services, { log, isKnown: false })) {
      if (endpoints.length === 0 || isSameSet(endpoints, latest)) continue;
      latest = endpoints;
      print(
        escapeControls(
          flags.json ? JSON.stringify({ ok: true, cluster: name, endpoints, tls }) : endpoints.join(','),
        ),
      );
      changed.notify();
    }
  });
}
