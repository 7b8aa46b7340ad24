import { networkInterfaces } from 'node:os';

/** Containers often run without it. */
export const hasIPv6Loopback = Object.values(networkInterfaces())
  .flat()
  .some(({ address }) => address === '::1');
