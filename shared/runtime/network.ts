import { lookup } from 'node:dns/promises';
import { createServer } from 'node:net';
import { networkInterfaces } from 'node:os';
import { errnoCode } from '../contracts/errors.ts';
import { KeyedMutex } from './keyed-mutex.ts';

/** Two simultaneous tests of one port would each find it busy. */
const bindMutex = new KeyedMutex();

/** Binds a port and frees it again. It returns the error's code if that fails. Port 0 tests only the address. */
export function bindError(ip: string, port: number): Promise<string | undefined> {
  const tryBind = () =>
    new Promise<string | undefined>((resolve) => {
      const server = createServer((socket) => socket.destroy());
      server.once('error', (error) => resolve(errnoCode(error) ?? error.message));
      server.listen({ host: ip, port }, () => server.close(() => resolve(undefined)));
    });
  return bindMutex.run(String(port), tryBind);
}

/** Resolves a name or an IP address to all its IP addresses. It returns none if the name does not resolve. */
export async function resolveAll(address: string): Promise<string[]> {
  const found = await lookup(address, { all: true }).catch(() => []);
  return [...new Set(found.map((it) => it.address))];
}

/**
 * Resolves an address, and keeps the IP addresses that belong to this host. etcd binds only IP addresses, never names.
 */
export async function bindable(address: string): Promise<string[]> {
  const ips = await resolveAll(address);
  const errors = await Promise.all(ips.map((ip) => bindError(ip, 0)));
  return ips.filter((_, index) => errors[index] === undefined);
}

/** Lists the addresses on which other hosts could reach this one. */
export const outwardAddresses = (): string[] =>
  Object.values(networkInterfaces())
    .flatMap((addresses) => addresses ?? [])
    .filter(({ internal, address }) => !internal && !/^(fe80:|169\.254\.)/.test(address))
    .map(({ address }) => address);
