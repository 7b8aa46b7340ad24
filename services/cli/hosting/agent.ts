import { join, resolve } from 'node:path';
import { Address, isWildcard, type PortRange } from '../../../shared/contracts/address.ts';
import { list } from '../../../shared/domain/words.ts';
import { busUrl } from '../../../shared/sdk/local.ts';
import { outwardAddresses } from '../../agent/system/network.ts';
import type { AgentOptions } from '../../agent/system/options.ts';
import { runAgent } from '../../agent/system/run.ts';
import { locate } from '../binaries/index.ts';
import { UsageError } from '../exit.ts';
import { interruption } from '../session.ts';
import { createLogger } from './logger.ts';
import { withStack } from './stack.ts';

interface Flags {
  host?: string;
  dir?: string;
  nats?: string;
  address?: string;
  listenAddress?: string;
  ports: PortRange;
  etcdDir?: string;
  etcdBin?: string[];
  requireMount?: string;
  json?: boolean;
}

/** Where Debian's package puts it: a host without etcd is blocked, and goes on by itself once that is installed. */
const USUAL_ETCD = '/usr/bin/etcd';

/** A guess between several would be written into etcd's member list, where a wrong one is hard to see. */
function onlyAddress(): string {
  const [only, ...others] = outwardAddresses();
  if (only !== undefined && others.length === 0) return Address.parse(only);
  const found =
    only === undefined ? 'no address but loopback' : `several addresses (${list([only, ...others])})`;
  throw new UsageError(
    `this host has ${found}`,
    'Pass --address with the one that other members should dial.',
  );
}

async function optionsOf(flags: Flags): Promise<AgentOptions> {
  if (flags.host === undefined || flags.dir === undefined)
    throw new UsageError('an agent needs --host and --dir');
  // An unset variable in a unit file would otherwise mean the current folder, or no mount at all.
  if ([flags.dir, flags.etcdDir, flags.requireMount].includes(''))
    throw new UsageError('--dir, --etcd-dir and --require-mount cannot be empty');
  const address = flags.address ?? onlyAddress();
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
    etcdBins: flags.etcdBin?.map((path) => resolve(path)) ?? [(await locate('etcd')) ?? USUAL_ETCD],
    requireMount: flags.requireMount && resolve(flags.requireMount),
  };
}

export async function hostAgent(flags: Flags): Promise<void> {
  const interrupted = interruption();
  const options = await optionsOf(flags);
  const url = await busUrl(flags.nats);
  await withStack(createLogger(flags), interrupted, async (stack) => {
    const bus = stack.openBus(url, 'agent');
    await stack.startAll([
      [{ service: 'agent', host: options.host }, (runtime) => runAgent(options, bus, runtime)],
    ]);
    await stack.ended();
  });
}
