import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import type { Logger } from 'pino';
import { locate, programDirs } from '../../../shared/binaries/index.ts';
import type { Destination } from '../../../shared/bus/nats/login.ts';
import { Address, isWildcard, type PortRange } from '../../../shared/contracts/address.ts';
import { QuorateError, UsageError } from '../../../shared/contracts/errors.ts';
import { systemClock } from '../../../shared/runtime/clock.ts';
import { outwardAddresses } from '../../../shared/runtime/network.ts';
import { interruption } from '../../../shared/runtime/signals.ts';
import { list } from '../../../shared/runtime/words.ts';
import { readCredentials } from '../../../shared/sdk/credentials.ts';
import { type BusChoice, locateBus } from '../../../shared/sdk/locate-bus.ts';
import { createLogger } from '../../../shared/service/logger.ts';
import { ServiceGroup } from '../../../shared/service/service-group.ts';
import { readIdentity } from '../../agent/host/agent-folder.ts';
import { awaitOwnVolume } from '../../agent/host/await-volume.ts';
import { followSecretRotations } from '../../agent/host/credentials.ts';
import { defaultHostName, joinWithToken, readPresets } from '../../agent/host/join.ts';
import { type AgentOptions, agentPaths } from '../../agent/host/options.ts';
import { runAgent } from '../../agent/host/run.ts';
import { stopMembers } from '../../agent/host/stop.ts';
import { stoppedLine } from './agent-stop.ts';

interface Flags extends BusChoice {
  host?: string | undefined;
  dir: string;
  join?: string;
  address?: string;
  listenAddress?: string;
  ports: PortRange;
  zone?: string | undefined;
  spare?: boolean;
  spareFor?: string[] | undefined;
  etcdDir?: string;
  etcdBin?: string[];
  etcdCgroup?: string;
  requireMount?: string;
  stopMembers?: boolean;
  json?: boolean;
}

/** The path in Debian's package. A host without etcd stays blocked, and continues once that package is installed. */
const DEFAULT_ETCD_PATH = '/usr/bin/etcd';

/** Returns the host's only address. It never guesses, since a wrong address in etcd's member list is hard to notice. */
function detectAddress(): string {
  const [only, ...others] = outwardAddresses();
  if (only !== undefined && others.length === 0) return Address.parse(only);
  const found =
    only === undefined ? 'no address but loopback' : `several addresses (${list([only, ...others])})`;
  throw new UsageError(
    `this host has ${found}`,
    'Pass --address with the one that other members should dial.',
  );
}

async function resolveAgentOptions(flags: Flags): Promise<AgentOptions> {
  if (flags.host === undefined)
    throw new UsageError(
      'an agent needs a name',
      "Pass --join with a token, the host's file as --credentials, or --host.",
    );
  const address = flags.address ?? detectAddress();
  if (isWildcard(address)) {
    throw new UsageError(
      `nobody can dial ${address}`,
      `Give --address one that peers can reach; --listen-address may be ${address}.`,
    );
  }
  const dir = resolve(flags.dir);
  return {
    host: flags.host,
    dir,
    etcdDir: resolve(flags.etcdDir ?? join(dir, 'etcd')),
    address,
    listenAddress: flags.listenAddress,
    ports: flags.ports,
    zone: flags.zone,
    spareFor: flags.spareFor ?? (flags.spare ? ['*'] : undefined),
    etcdBins: flags.etcdBin?.map((path) => resolve(path)) ?? [(await locate('etcd')) ?? DEFAULT_ETCD_PATH],
    etcdCgroup: flags.etcdCgroup && resolve(flags.etcdCgroup),
    toolDirs: programDirs(),
    requireMount: flags.requireMount && resolve(flags.requireMount),
  };
}

/** Throws unless the credentials are this host's. With any others, the agent would connect but never be heard. */
function checkCredentialsOwner(
  host: string | undefined,
  destination: Pick<Destination, 'credentials' | 'file'>,
): void {
  const { role, name } = destination.credentials ?? {};
  if (role === undefined || (role === 'host' && name === (host ?? name))) return;
  throw new QuorateError({
    code: 'credentials-refused',
    message: `${destination.file} is for ${role === 'server' ? 'a server' : `the ${role} ${name}`}, not for ${host ? `the host ${host}` : 'a host'}`,
    hint: `An agent needs a file of its own: quorate access grant ${host ?? 'NAME'} --role host --out FILE`,
  });
}

/** Returns the path of the host's credentials, for which it first joins if it has only a token. */
async function findCredentials(
  flags: Flags,
  logger: Logger,
  signal: AbortSignal,
): Promise<string | undefined> {
  const dir = resolve(flags.dir);
  const folder = { dir, etcdDir: dir, requireMount: flags.requireMount && resolve(flags.requireMount) };
  const joined = agentPaths(folder).joinedCredentials;
  if (flags.credentials && resolve(flags.credentials) !== joined) {
    // The shell in which somebody tries a token may well have an operator's file in QUORATE_CREDENTIALS.
    const isOverridden = flags.join && (await readCredentials(flags.credentials)).role !== 'host';
    if (!isOverridden) return flags.credentials;
  }
  // An agent that has a name and no token may be on an open bus, where it can report a missing volume itself.
  if (flags.join || !flags.host) {
    await awaitOwnVolume({ ...folder, host: 'this host' }, { clock: systemClock, log: logger, signal });
    signal.throwIfAborted();
  }
  if (existsSync(joined)) {
    if (flags.join)
      logger.info(`this host has joined before, so the token is not used. To join again, delete ${joined}`);
    return joined;
  }
  if (!flags.join) return flags.credentials;
  const options = await resolveAgentOptions({ ...flags, host: flags.host ?? (await defaultHostName(dir)) });
  await joinWithToken({ text: flags.join, nats: flags.nats }, options, logger, signal);
  return joined;
}

/** Completes the flags with the host's credentials, and with the presets of the token that it has joined with. */
async function withJoined(flags: Flags, logger: Logger, signal: AbortSignal): Promise<Flags> {
  const credentials = await findCredentials(flags, logger, signal);
  const presets = await readPresets(resolve(flags.dir));
  const spareFor = flags.spareFor ?? (flags.spare === undefined ? presets.spareFor : undefined);
  return { ...flags, credentials, zone: flags.zone ?? presets.zone, spareFor };
}

export async function runAgentCommand(given: Flags): Promise<void> {
  const interrupted = interruption();
  const logger = createLogger(given);
  const flags = await withJoined(given, logger, interrupted).catch((error) =>
    interrupted.aborted ? undefined : Promise.reject(error),
  );
  if (!flags) return;
  const credentials = flags.credentials ? await readCredentials(flags.credentials) : undefined;
  checkCredentialsOwner(flags.host, { credentials, file: flags.credentials });
  const options = await resolveAgentOptions({ ...flags, host: flags.host ?? credentials?.name });
  const find = await locateBus(flags, 'host', options.dir);
  const locate = async () => {
    const destination = await find();
    checkCredentialsOwner(options.host, destination);
    return destination;
  };
  await locate();
  await new ServiceGroup(logger, interrupted).run(async (services) => {
    const bus = services.openBus(locate, 'agent');
    await services.startAll([
      [{ service: 'agent', host: options.host }, (runtime) => runAgent(options, bus, runtime)],
      [
        { service: 'agent', host: options.host },
        (runtime) => followSecretRotations(options, bus, locate, runtime),
      ],
    ]);
    await services.ended();
  });
  const identity = flags.stopMembers && (await readIdentity(options.dir));
  for (const member of identity ? await stopMembers(options.dir, identity) : [])
    logger.info({ service: 'agent', host: options.host }, stoppedLine(member));
}
