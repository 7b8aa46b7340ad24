import { lookup } from 'node:dns/promises';
import { createServer, isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import { errnoOf } from '../contracts/errors.ts';
import { KeyedMutex } from './keyed-mutex.ts';

/** Two trials of one port at once would each take the other for a stranger. */
const trials = new KeyedMutex();

/** Binds a port and lets it go again. Gives the error's code if that cannot be done. Port 0 tests the address alone. */
export function bindError(ip: string, port: number): Promise<string | undefined> {
  const trial = () =>
    new Promise<string | undefined>((resolve) => {
      const server = createServer((socket) => socket.destroy());
      server.once('error', (error) => resolve(errnoOf(error) ?? error.message));
      server.listen({ host: ip, port }, () => server.close(() => resolve(undefined)));
    });
  return trials.run(String(port), trial);
}

/** The IP addresses that a name stands for here. None if it does not resolve. */
export async function resolveAll(address: string): Promise<string[]> {
  if (isIP(address)) return [address];
  const found = await lookup(address, { all: true }).catch(() => []);
  return [...new Set(found.map((it) => it.address))];
}

/** Those of an address's IPs that are this host's. etcd binds only IPs, never names. */
export async function bindable(address: string): Promise<string[]> {
  const ips = await resolveAll(address);
  const errors = await Promise.all(ips.map((ip) => bindError(ip, 0)));
  return ips.filter((_, index) => errors[index] === undefined);
}

/** The addresses on which other hosts could reach this one. */
export const outwardAddresses = (): string[] =>
  Object.values(networkInterfaces())
    .flatMap((addresses) => addresses ?? [])
    .filter(({ internal, address }) => !internal && !/^(fe80:|169\.254\.)/.test(address))
    .map(({ address }) => address);
