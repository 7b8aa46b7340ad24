import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { provide } from '../../shared/binaries/index.ts';
import { canRun } from '../../shared/binaries/locate.ts';
import { type Destination, withoutSecrets } from '../../shared/bus/nats/login.ts';
import type { Credentials, Grant } from '../../shared/contracts/access.ts';
import { isWildcard } from '../../shared/contracts/address.ts';
import { UsageError } from '../../shared/contracts/errors.ts';
import { DEFAULT_LISTEN, type Listen } from '../../shared/contracts/listen.ts';
import { withExpiredRevoked } from '../../shared/domain/access/callers.ts';
import type { Grants } from '../../shared/domain/access/grants.ts';
import { isFullOperator } from '../../shared/domain/access/grants.ts';
import type { Secret } from '../../shared/pki/secret.ts';
import { openServerSecret } from '../../shared/pki/secret-file.ts';
import { interruption } from '../../shared/runtime/signals.ts';
import { updateJson } from '../../shared/runtime/update-file.ts';
import { type BusChoice, CREDENTIALS_FILES, locateBus } from '../../shared/sdk/locate-bus.ts';
import { createLogger } from '../../shared/service/logger.ts';
import { type AccessServiceOptions, startAccessService } from '../access/access-service.ts';
import { accountsConfig, type BusAddress, buildCredentials, serverLogin } from '../access/bus/accounts.ts';
import { identifyBus } from '../access/bus/identity.ts';
import { type NodeFolder, readNodeFolder, syncNodeFolder } from '../access/bus/node-folder.ts';
import { reconfigureChecked } from '../access/bus/reconfigure.ts';
import { readGrants, sortGrants } from '../access/folder.ts';
import { startGateway } from '../access/gateway.ts';
import { derivePassword } from '../access/passwords.ts';
import { runRelay } from '../access/relay.ts';
import type { OwnBus } from '../bus/nats-server.ts';
import { raiseReplicas } from '../bus/replicas.ts';
import { refuseWhileRestoring } from './backup/marker.ts';
import { ControlPlane } from './control-plane.ts';
import { chooseHttp, type HttpFlags } from './http.ts';

interface Flags extends BusChoice, HttpFlags {
  dir: string;
  listen?: Listen;
  advertise?: string[];
  natsBin?: string;
  secretFile?: string;
  snapshotDir?: string;
  snapshotHook?: string;
  only?: 'controller' | 'projector';
  replicas?: string;
  json?: boolean;
}

/** How the control plane reaches its bus. `access` is set if the bus uses Quorate's accounts. */
interface BusSetup {
  locate: () => Promise<Destination>;
  secret: Secret;
  own?: OwnBus;
  access?: Pick<AccessServiceOptions, 'site' | 'grants' | 'enforcer' | 'createsLog'> & {
    node?: NodeFolder | undefined;
  };
}

async function startOwnBus(
  services: ControlPlane,
  dir: string,
  flags: Flags,
  onProgress: (line: string) => void,
): Promise<BusSetup> {
  const withRoom = <T>(step: () => Promise<T>) => services.retryWhileDiskFull(dir, step);
  const listen = flags.listen ?? DEFAULT_LISTEN;
  await withRoom(() => services.claimFolder(dir));
  const secret = await withRoom(() => openServerSecret(dir, flags.secretFile));
  const binary =
    flags.natsBin ?? (await provide(['nats-server'], { onProgress, signal: services.ending }))['nats-server'];
  const grants = await readGrants(dir);
  const { site, tlsConfig } = await withRoom(() => identifyBus(dir, secret, listen, flags.advertise ?? []));
  const renderAccessConfig = (granted: Grant[]) => `${tlsConfig}${accountsConfig(secret, granted)}`;
  const bus = await withRoom(() =>
    services.startBus(
      binary,
      dir,
      listen,
      renderAccessConfig(withExpiredRevoked(sortGrants(grants), Date.now())),
    ),
  );
  const { url } = bus;
  const enforcer = async (granted: Grant[]) => {
    const operator = granted.find(isFullOperator);
    const caller = operator && { url, credentials: buildCredentials(secret, operator, site) };
    await reconfigureChecked(bus, renderAccessConfig(granted), caller);
    return [];
  };
  const credentials: Credentials = { v: 1, role: 'server', managed: true, ...serverLogin(secret), ...site };
  await withRoom(() => updateJson(join(dir, CREDENTIALS_FILES.server), credentials));
  return {
    locate: async () => ({ url, credentials }),
    secret,
    own: bus,
    access: { site, grants, enforcer, createsLog: true },
  };
}

async function joinBus(dir: string, flags: Flags): Promise<BusSetup> {
  const locate = await locateBus(flags, 'server');
  const { url, credentials, file } = await locate();
  if (credentials?.role === undefined)
    return { locate, secret: await openServerSecret(dir, flags.secretFile) };
  if (credentials.role !== 'server') {
    throw new UsageError(
      `${file} is for the ${credentials.role} ${credentials.name}, not for a server`,
      `A server needs ${CREDENTIALS_FILES.server}, from the first server's --dir. To have it run a bus of its own, unset QUORATE_CREDENTIALS or pass --listen.`,
    );
  }
  const secret = await openServerSecret(
    dir,
    flags.secretFile,
    (it) => serverLogin(it).password === credentials.password,
  );
  const site = { urls: credentials.urls ?? withoutSecrets(url).split(','), ca: credentials.ca };
  const enforcer = credentials.managed ? 'another server' : 'a person';
  const node = credentials.managed ? undefined : await readNodeFolder(dir);
  return { locate, secret, access: { site, grants: await readGrants(dir), enforcer, node } };
}

async function startAccess(
  services: ControlPlane,
  dir: string,
  { locate, secret, access }: Required<Omit<BusSetup, 'own'>>,
) {
  const bus = services.openBus(locate, 'access');
  return services.start({ service: 'access' }, (runtime) => {
    const closeGateway = startGateway(bus, runtime);
    const nodeService = access.node && syncNodeFolder(bus, access.node, secret, runtime);
    const enforcer = nodeService?.enforcer ?? access.enforcer;
    const { grantStore, ready, stopped } = startAccessService(
      bus,
      { dir, secret, ...access, enforcer },
      runtime,
    );
    const { grants } = grantStore;
    services.screenCallers(grants);
    const parts = [stopped, nodeService?.stopped, runRelay(bus, grantStore, runtime)];
    return { grants, ready, stopped: Promise.all(parts).finally(closeGateway) };
  });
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
  const http = await chooseHttp(flags.only === 'controller' ? { http: 'off' } : flags);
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
    const { locate, secret, access, own } = joins
      ? await services.retryWhileDiskFull(dir, () => joinBus(dir, flags))
      : await startOwnBus(services, dir, flags, (line) => logger.info(line));
    const destination = await locate();
    const url = withoutSecrets(destination.url);
    if (access) services.screenCallers(access.grants);
    await services.monitorStorage(dir, locate, own);
    let currentGrants: Grants | undefined;
    const people = access && {
      grants: () => currentGrants,
      password: (grant: Grant) => derivePassword(secret, grant),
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
    const accessService = access && (await startAccess(services, dir, { locate, secret, access }));
    // The server's own bus started with the folder's grants, which may lack a revocation that the log has.
    if (own && accessService) await services.unlessEnded(accessService.ready);
    const controller =
      flags.only === 'projector'
        ? undefined
        : await services.startController(dir, locate, secret, snapshots, replicas);
    await services.unlessEnded(Promise.all([controller?.ready, projector?.ready]));
    if (accessService) await services.unlessEnded(accessService.ready);
    else services.refuseGrants(locate);
    currentGrants = accessService?.grants;
    // A server that has joined another server's bus has no `control-plane.json` in its folder.
    const keepsFiles = access && access.enforcer !== 'another server';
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
