import { createHash } from 'node:crypto';

// etcd derives the ids of a new cluster from its token and peer URLs. Quorate derives them in the same way, so that the
// decision to bootstrap can name them, and an agent can tell its own member from another etcd on the same port.

const hashToId = (data: string | Buffer): string =>
  createHash('sha1').update(data).digest().readBigUInt64BE().toString(16);

export const deriveFounderId = (peerUrl: string, token: string): string => hashToId(peerUrl + token);

export function deriveClusterId(founderIds: string[]): string {
  const sorted = founderIds.map((id) => id.padStart(16, '0')).sort();
  return hashToId(Buffer.from(sorted.join(''), 'hex'));
}

/** Derives the id for which a successor raises an alarm in an incarnation that has ended. No member has this id. */
export const deriveFenceId = (incarnation: string): string => hashToId(`ended ${incarnation}`);

/** Quorate writes ids in hex, as etcd's logs and etcdctl do. etcd's API gives and takes them in decimal. */
export const toHexId = (decimal: string): string => BigInt(decimal).toString(16);
export const toDecimalId = (hex: string): string => BigInt(`0x${hex}`).toString();
