import { join, resolve } from 'node:path';
import { hostPort } from '../../../shared/contracts/address.ts';
import type { Listen } from '../../../shared/contracts/listen.ts';
import { computeDigest } from '../../../shared/runtime/digest.ts';
import { interruption } from '../../../shared/runtime/signals.ts';
import { requireName } from '../../../shared/sdk/channel.ts';
import { stateFolder } from '../../../shared/sdk/local-servers.ts';
import { createLogger } from '../../../shared/service/logger.ts';
import { ServiceGroup } from '../../../shared/service/service-group.ts';
import type { Targets } from '../../proxy/backends.ts';
import { startProxy } from '../../proxy/proxy.ts';
import { keepTargets, readTargets } from '../../proxy/targets-file.ts';
import type { ClientFlags } from '../flags.ts';
import { followCluster } from '../follow-cluster.ts';

interface Flags extends ClientFlags {
  listen: Listen;
  dir?: string;
}

/** Two control planes may each have a cluster of this name, and two proxies may share a folder. */
function targetsPath(name: string, { dir, nats, credentials, listen }: Flags): string {
  const digest = computeDigest([nats, credentials && resolve(credentials), listen]);
  return join(dir ?? join(stateFolder(), 'proxy'), `${name}.${digest}.json`);
}

export async function runProxyCommand(cluster: string, flags: Flags): Promise<void> {
  const name = requireName('cluster', cluster);
  const logger = createLogger(flags);
  const log = logger.child({ service: 'proxy', cluster: name });
  const file = targetsPath(name, flags);
  await new ServiceGroup(logger, interruption()).run(async (services) => {
    let known = await readTargets(file);
    const proxy = await services.start({ service: 'proxy', cluster: name }, (runtime) =>
      startProxy(flags.listen, runtime),
    );
    const use = (targets: Targets) => {
      proxy.update(targets);
      const through = targets.serving.length > 0 ? targets.serving : targets.endpoints;
      log.info(`${hostPort(flags.listen.address, flags.listen.port)} leads to ${through.join(', ')}`);
    };
    if (known) use(known);
    await services.startAll([
      [{ service: 'proxy', cluster: name }, (runtime) => keepTargets(file, () => known, runtime)],
    ]);
    for await (const view of followCluster(name, flags, services, { log, isKnown: known !== undefined })) {
      const { endpoints, serving = endpoints } = view;
      proxy.notePlans(view);
      // A cluster has no endpoint for a moment while it is restored, and then gets the same ones again.
      if (endpoints.length === 0) continue;
      if (`${endpoints}` === `${known?.endpoints}` && `${serving}` === `${known?.serving}`) continue;
      known = { endpoints, serving };
      use(known);
    }
  });
}
