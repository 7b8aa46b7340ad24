import { etcdUrl, isWildcard } from '../../../shared/contracts/address.ts';
import type { AgentOptions } from '../host/options.ts';
import { isSecure } from './https.ts';

/**
 * Returns a function that gives the URL to dial for an advertised one. A host reaches its own members where they
 * listen, because few NATs lead a connection back inside.
 */
export function localDialUrl({ address, listenAddress, ports }: AgentOptions): (url: string) => string {
  if (listenAddress === undefined) return (url) => url;
  const loopback = listenAddress.includes(':') ? '::1' : '127.0.0.1';
  const local = isWildcard(listenAddress) ? loopback : listenAddress;
  return (url) => {
    const port = Number(url.slice(url.lastIndexOf(':') + 1));
    const own = port >= ports.first && port <= ports.last && url === etcdUrl(address, port, isSecure(url));
    return own ? etcdUrl(local, port, isSecure(url)) : url;
  };
}
