import { etcdUrl, isWildcard } from '../../../shared/contracts/address.ts';
import type { AgentOptions } from '../host/options.ts';
import { isSecure } from './https.ts';

/** Where this host dials a URL. Its own members are reached where they listen: few NATs lead back inside. */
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
