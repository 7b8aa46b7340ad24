import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { canRun } from '../../shared/binaries/locate.ts';
import { type Destination, withoutSecrets } from '../../shared/bus/nats/login.ts';
import type { Grant } from '../../shared/contracts/access.ts';
import { isWildcard } from '../../shared/contracts/address.ts';
import type { BucketUrl } from '../../shared/contracts/bucket.ts';
import { UsageError } from '../../shared/contracts/errors.ts';
import type { Grants } from '../../shared/domain/access/grants.ts';
import { interruption } from '../../shared/runtime/signals.ts';
import { CREDENTIALS_FILES } from '../../shared/sdk/locate-bus.ts';
import { allowForBuffers } from '../../shared/service/heap.ts';
import { createLogger } from '../../shared/service/logger.ts';
import type { BusAddress } from '../access/bus/accounts.ts';
import { deriveLogin } from '../access/bus/accounts.ts';
import { serveNewServers } from '../access/bus/server-join.ts';
import { raiseReplicas } from '../bus/replicas.ts';
import { refuseWhileRestoring } from './backup/marker.ts';
import { type BusFlags, joinBus, startAccess, startOwnBus } from './bus-setup.ts';
import { ControlPlane } from './control-plane.ts';
import { chooseHttp, type HttpFlags } from './http.ts';

interface Flags extends BusFlags, HttpFlags {
  dir: string;
  snapshotDir?: string;
  snapshotHook?: string;
  snapshotStore?: BucketUrl;
  backupRecipient?: string[];
  only?: 'controller' | 'projector';
  replicas?: string;
  json?: boolean;
}

/** Returns the URLs that clients dial: those in their credentials, if the server hands any out. */
function clientUrl({ url, credentials }: Destination, site: BusAddress | undefined): string {
  const urls = withoutSecrets(site?.urls?.join(',') ?? url);
  // With a CA or a certificate, a client insists on TLS whatever the URL's scheme.
  return credentials?.ca || credentials?.cert ? urls.replaceAll('nats://', 'tls://') : urls;
}

export async function runServer(flags: Flags): Promise<void> {
  const joins = Boolean(flags.nats || flags.credentials);
  if (joins && (flags.listen || flags.advertise))
    throw new UsageError(
      `--${flags.listen ? 'listen' : 'advertise'} is for the server's own bus, and --${flags.nats ? 'nats' : 'credentials'} names another`,
      'Pass one of the two.',
    );
  const replicas = flags.replicas === undefined ? undefined : Number(flags.replicas);
  if (!joins && replicas !== undefined && replicas > 1)
    throw new UsageError(
      `--replicas ${replicas} needs a NATS cluster, and the server's own bus is one node`,
      'Name one with --credentials or --nats: see "Three servers" in docs/deployment.md.',
    );
  const wildcard = flags.advertise?.find(isWildcard);
  if (wildcard)
    throw new UsageError(
      `nobody can dial ${wildcard}`,
      'Give --advertise a name or address that hosts can reach.',
    );
  if (flags.only === 'controller' && typeof flags.http === 'object')
    throw new UsageError('HTTP comes from a projector, and --only controller runs none', 'Leave out --http.');
  const { snapshotStore: location, backupRecipient: recipients = [] } = flags;
  if (!location && recipients.length > 0)
    throw new UsageError(
      '--backup-recipient is for a bucket, and a folder is not encrypted',
      'Add --snapshot-store s3://BUCKET/PREFIX.',
    );
  // The libraries for S3 and age are large, so only a server that has a bucket loads them.
  const bucketModule = location && (await import('./bucket.ts'));
  bucketModule?.checkRecipients(recipients);
  const http = await chooseHttp(flags.only === 'controller' ? { http: 'off' } : flags);
  allowForBuffers();
  const logger = createLogger(flags);
  const dir = resolve(flags.dir);
  const snapshots = { dir: resolve(flags.snapshotDir ?? join(dir, 'snapshots')), hook: flags.snapshotHook };
  await refuseWhileRestoring(dir);
  // This is only a warning: the hook may be installed or mounted later, and the clusters need their server meanwhile.
  if (snapshots.hook && !(await canRun(snapshots.hook)))
    logger.warn(
      `the hook ${snapshots.hook} is missing or not executable, and gets no snapshot until it runs`,
    );

  await new ControlPlane(logger, interruption()).run(async (services) => {
    const { locate, secrets, access, own } = joins
      ? await services.retryWhileDiskFull(dir, () => joinBus(dir, flags))
      : await startOwnBus(services, dir, flags, (line) => logger.info(line));
    const destination = await locate();
    const url = withoutSecrets(destination.url);
    if (access) services.screenCallers(access.grants);
    // The first server of a replicated bus gets no further until a second one has joined it.
    if (access?.node) {
      const bus = services.openBus(locate, 'new-servers');
      await services.start({ service: 'access' }, (runtime) => ({
        stopped: serveNewServers(bus, dir, secrets, runtime),
      }));
    }
    await services.monitorStorage(dir, locate, own);
    let currentGrants: Grants | undefined;
    const people = access && {
      grants: () => currentGrants,
      login: (grant: Grant) => deriveLogin(secrets.active(), grant),
    };
    const projector =
      flags.only === 'controller' ? undefined : await services.startProjector(dir, locate, http, people);
    const httpServer = projector?.httpServer;
    if (httpServer?.portNotice) logger.warn(httpServer.portNotice);
    if (httpServer) logger.info({ http: httpServer.url }, `the dashboard is on ${httpServer.url}`);
    if (joins) {
      const bus = services.openBus(locate, 'log', replicas);
      const raising = await services.start({ service: 'log' }, (runtime) =>
        raiseReplicas(bus, replicas, runtime),
      );
      await services.unlessEnded(raising.ready);
    }
    const accessService = access && (await startAccess(services, dir, { locate, secrets, access }));
    // The server's own bus started with the folder's grants, which may lack a revocation that the log has.
    if (own && accessService) await services.unlessEnded(accessService.ready);
    // A server that has joined another server's bus has no `control-plane.json` in its folder.
    const keepsFiles = access && access.enforcer !== 'another server';
    const backsUp = keepsFiles ?? true;
    const withBucket =
      location &&
      (await bucketModule?.startBucket(services, { location, recipients, dir, secrets, locate, backsUp }));
    const controller =
      flags.only === 'projector'
        ? undefined
        : await services.startController(dir, locate, secrets.active, { ...snapshots, withBucket }, replicas);
    await services.unlessEnded(Promise.all([controller?.ready, projector?.ready]));
    if (accessService) await services.unlessEnded(accessService.ready);
    else services.refuseGrants(locate);
    currentGrants = accessService?.grants;
    await services.registerLocally(url, keepsFiles ? { dir, urls: access.site.urls ?? [] } : undefined);
    if (keepsFiles && existsSync(join(dir, CREDENTIALS_FILES.operator)))
      logger.info(
        `the bus asks for credentials; the operator's are in ${join(dir, CREDENTIALS_FILES.operator)}`,
      );
    const nats = clientUrl(destination, access?.site);
    logger.info({ nats }, `ready on ${nats}`);
    await services.ended();
  });
}
