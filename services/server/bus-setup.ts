// A server runs a bus of its own or joins one, and then starts the services that control access to it.

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { provide } from '../../shared/binaries/index.ts';
import { type Destination, withoutSecrets } from '../../shared/bus/nats/login.ts';
import type { Credentials, Grant } from '../../shared/contracts/access.ts';
import { UsageError } from '../../shared/contracts/errors.ts';
import { DEFAULT_LISTEN, type Listen } from '../../shared/contracts/listen.ts';
import { withExpiredRevoked } from '../../shared/domain/access/callers.ts';
import { isFullOperator } from '../../shared/domain/access/grants.ts';
import { updateJson } from '../../shared/runtime/update-file.ts';
import { readCredentials } from '../../shared/sdk/credentials.ts';
import { type BusChoice, CREDENTIALS_FILES, locateBus } from '../../shared/sdk/locate-bus.ts';
import { type AccessServiceOptions, startAccessService } from '../access/access-service.ts';
import { accountsConfig, buildCredentials, isServerLoginOf, serverLogin } from '../access/bus/accounts.ts';
import { describeBusCas, identifyBus } from '../access/bus/identity.ts';
import {
  type NodeFolder,
  readNodeFolder,
  renewNodeIdentity,
  syncNodeFolder,
} from '../access/bus/node-folder.ts';
import { reconfigureChecked } from '../access/bus/reconfigure.ts';
import { startConsumerService } from '../access/consumers/service.ts';
import { readGrants, sortGrants } from '../access/folder.ts';
import { startGateway } from '../access/gateway.ts';
import { runRelay } from '../access/relay.ts';
import { runSecretService } from '../access/secret/service.ts';
import { SecretStore } from '../access/secret/store.ts';
import type { OwnBus } from '../bus/nats-server.ts';
import type { ControlPlane } from './control-plane.ts';

export interface BusFlags extends BusChoice {
  listen?: Listen;
  advertise?: string[];
  natsBin?: string;
  secretFile?: string;
}

/** How the control plane reaches its bus. `access` is set if the bus uses Quorate's accounts. */
interface BusSetup {
  locate: () => Promise<Destination>;
  secrets: SecretStore;
  own?: OwnBus;
  access?: Pick<AccessServiceOptions, 'site' | 'grants' | 'enforcer' | 'createsLog'> & {
    node?: NodeFolder | undefined;
    /** Brings `site`, the bus's certificate and the server's own credentials file into line with the secrets. */
    followSecrets(): Promise<void>;
  };
}

export async function startOwnBus(
  services: ControlPlane,
  dir: string,
  flags: BusFlags,
  onProgress: (line: string) => void,
): Promise<BusSetup> {
  const retryIfDiskFull = <T>(step: () => Promise<T>) => services.retryWhileDiskFull(dir, step);
  const listen = flags.listen ?? DEFAULT_LISTEN;
  await retryIfDiskFull(() => services.claimFolder(dir));
  const secrets = await retryIfDiskFull(() => SecretStore.open(dir, flags.secretFile));
  const binary =
    flags.natsBin ?? (await provide(['nats-server'], { onProgress, signal: services.ending }))['nats-server'];
  const grants = await readGrants(dir);
  const identify = () => identifyBus(dir, secrets.onBus, listen, flags.advertise ?? []);
  let { site, tlsConfig } = await retryIfDiskFull(identify);
  const renderAccessConfig = (granted: Grant[]) => `${tlsConfig}${accountsConfig(secrets.onBus, granted)}`;
  const bus = await retryIfDiskFull(() =>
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
    const caller = operator && { url, credentials: buildCredentials(secrets.active(), operator, site) };
    await reconfigureChecked(bus, renderAccessConfig(granted), caller);
    return [];
  };
  const credentials = (): Credentials => ({
    v: 1,
    role: 'server',
    managed: true,
    ...serverLogin(secrets.active()),
    ...site,
  });
  const writeCredentials = () => updateJson(join(dir, CREDENTIALS_FILES.server), credentials());
  await retryIfDiskFull(writeCredentials);
  async function followSecrets(): Promise<void> {
    const renewed = await identify();
    site.ca = renewed.site.ca;
    tlsConfig = renewed.tlsConfig;
    await writeCredentials();
  }
  return {
    locate: async () => ({ url, credentials: credentials() }),
    secrets,
    own: bus,
    access: { site, grants, enforcer, createsLog: true, followSecrets },
  };
}

export async function joinBus(dir: string, flags: BusFlags): Promise<BusSetup> {
  const locate = await locateBus(flags, 'server');
  const { url, credentials, file } = await locate();
  if (credentials?.role === undefined)
    return { locate, secrets: await SecretStore.open(dir, flags.secretFile) };
  if (credentials.role !== 'server') {
    throw new UsageError(
      `${file} is for the ${credentials.role} ${credentials.name}, not for a server`,
      `A server needs ${CREDENTIALS_FILES.server}, from the first server's --dir. To have it run a bus of its own, unset QUORATE_CREDENTIALS or pass --listen.`,
    );
  }
  const secrets = await SecretStore.open(dir, flags.secretFile, (secret) =>
    isServerLoginOf(secret, credentials),
  );
  const site = { urls: credentials.urls ?? withoutSecrets(url).split(','), ca: credentials.ca };
  const enforcer = credentials.managed ? 'another server' : 'a person';
  const node = credentials.managed ? undefined : await readNodeFolder(dir);
  // The file that this server was given cannot follow a rotation of the secret, so these take the place of its fields.
  let renewed: Pick<Credentials, 'user' | 'password' | 'ca'> = {};
  async function followSecrets(): Promise<void> {
    if (!secrets.rotation && secrets.secret.ancestors.length === 0) return;
    if (credentials?.managed || node) site.ca = await describeBusCas(secrets.onBus.trusted, site.ca);
    if (node) await renewNodeIdentity(node, secrets.onBus, site.ca ?? '');
    renewed = { ...serverLogin(secrets.active()), ca: site.ca };
    const own = join(dir, CREDENTIALS_FILES.server);
    if (existsSync(own)) await updateJson(own, { ...(await readCredentials(own)), ...renewed });
  }
  await followSecrets();
  return {
    async locate() {
      const destination = await locate();
      return {
        ...destination,
        credentials: destination.credentials && { ...destination.credentials, ...renewed },
      };
    },
    secrets,
    access: { site, grants: await readGrants(dir), enforcer, node, followSecrets },
  };
}

export async function startAccess(
  services: ControlPlane,
  dir: string,
  { locate, secrets, access }: Required<Omit<BusSetup, 'own'>>,
) {
  const bus = services.openBus(locate, 'access');
  return services.start({ service: 'access' }, (runtime) => {
    const nodeService = access.node && syncNodeFolder(bus, access.node, secrets, runtime);
    const enforcer = nodeService?.enforcer ?? access.enforcer;
    const { grantStore, audit, enforceAgain, ready, stopped } = startAccessService(
      bus,
      { dir, secret: secrets.active, ...access, enforcer },
      runtime,
    );
    const { grants } = grantStore;
    services.screenCallers(grants);
    const consumers = startConsumerService(bus, grantStore, runtime);
    const closeGateway = startGateway(bus, consumers, runtime);
    let inForce = secrets.onBus.version;
    const rotation = runSecretService(
      {
        bus,
        grants,
        audit,
        store: secrets,
        site: access.site,
        id: access.node?.id ?? (typeof enforcer === 'function' ? 'own-bus' : runtime.random.id()),
        count: access.node && access.site.urls?.length,
        busOwner: typeof enforcer === 'function' ? 'this server' : enforcer,
        async apply(secret, record) {
          if (record !== secrets.rotation) await secrets.save(secret, record);
          const { version } = secrets.onBus;
          await ready;
          if (version === inForce) return;
          await access.followSecrets();
          await enforceAgain();
          inForce = version;
        },
      },
      runtime,
    );
    const parts = [
      stopped,
      nodeService?.stopped,
      consumers.stopped,
      runRelay(bus, grantStore, runtime),
      rotation,
    ];
    return { grants, ready, stopped: Promise.all(parts).finally(closeGateway) };
  });
}
