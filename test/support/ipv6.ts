import { networkInterfaces } from 'node:os';

/** Containers often have no IPv6 loopback address. */
export const hasIPv6Loopback = Object.values(networkInterfaces())
  .flat()
  .some(({ address }) => address === '::1');
