import { isIPv4, isIPv6 } from 'node:net';
import * as z from 'zod';
import { quote } from './parse.ts';

const LABEL = '[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?';
const DNS_NAME = new RegExp(`^(?=.{1,253}$)(${LABEL}\\.)*(?!\\d+$)${LABEL}$`);

/** Gives each address one spelling, since etcd derives member ids from the text of their URLs. */
function canonicalize(text: string): string | undefined {
  if (isIPv4(text)) return text;
  const bare = text.replace(/^\[(.*)\]$/, '$1');
  if (isIPv6(bare) && !bare.includes('%')) return new URL(`http://[${bare}]`).hostname.slice(1, -1);
  const name = text.toLowerCase().replace(/\.$/, '');
  return DNS_NAME.test(name) ? name : undefined;
}

/** An IPv4 address, an IPv6 address with or without brackets, or a DNS name. */
export const Address = z.string().transform((text, context) => {
  const address = canonicalize(text);
  if (address !== undefined) return address;
  context.addIssue(
    `${quote(text)} is not an IP address or a DNS name (give it without scheme, port, zone or wildcard)`,
  );
  return z.NEVER;
});

export const isWildcard = (address: string): boolean => address === '0.0.0.0' || address === '::';

export const Port = z.int().min(1).max(65_535);

export const PortRange = z.object({ first: Port, last: Port });
export type PortRange = z.infer<typeof PortRange>;

/** Parses a range such as `2379-2380`. It must hold at least the two ports that one member needs. */
export const PortRangeText = z.string().transform((text, context): PortRange => {
  const [, first, last] = /^(\d{1,5})-(\d{1,5})$/.exec(text) ?? [];
  const range = PortRange.safeParse({ first: Number(first), last: Number(last) });
  if (range.success && range.data.first < range.data.last) return range.data;
  context.addIssue(`${quote(text)} is not a range of two or more ports, such as 2379-2380`);
  return z.NEVER;
});

export const hostPort = (address: string, port: number): string =>
  address.includes(':') ? `[${address}]:${port}` : `${address}:${port}`;

/** Where a member listens, and the id of the agent that runs it. */
export const Placement = z.object({
  agent: z.string(),
  address: Address,
  clientPort: Port,
  peerPort: Port,
  tls: z.boolean().optional(),
  /** Only an imported cluster has these, where its URLs differ from what `address` and `tls` would give. */
  clientAddress: Address.optional(),
  peerAddress: Address.optional(),
  peerTls: z.boolean().optional(),
});
export type Placement = z.infer<typeof Placement>;

export const etcdUrl = (address: string, port: number, tls: boolean | undefined): string =>
  `${tls ? 'https' : 'http'}://${hostPort(address, port)}`;
export const memberClientUrl = ({ address, clientAddress, clientPort, tls }: Placement): string =>
  etcdUrl(clientAddress ?? address, clientPort, tls);
export const memberPeerUrl = ({ address, peerAddress, peerPort, tls, peerTls }: Placement): string =>
  etcdUrl(peerAddress ?? address, peerPort, peerTls ?? tls);

/** Returns the host of a URL, without the brackets around an IPv6 address. */
export const urlAddress = (url: string): string => new URL(url).hostname.replace(/^\[|\]$/g, '');
