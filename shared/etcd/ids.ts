import { createHash } from 'node:crypto';

// etcd derives the ids of a new cluster from its token and peer URLs. Deriving them too lets the decision
// to bootstrap name them, so that an agent can tell its own member from a stranger on the same port.

const idOf = (data: string | Buffer): string =>
  createHash('sha1').update(data).digest().readBigUInt64BE().toString(16);

export const founderIdOf = (peerUrl: string, token: string): string => idOf(peerUrl + token);

export function clusterIdOf(founderIds: string[]): string {
  const sorted = founderIds.map((id) => id.padStart(16, '0')).sort();
  return idOf(Buffer.from(sorted.join(''), 'hex'));
}

/** The id for which a successor raises an alarm in an incarnation that has ended. It is that of no member. */
export const fenceIdOf = (incarnation: string): string => idOf(`ended ${incarnation}`);

/** Quorate writes ids in hex, as etcd's logs and etcdctl do. etcd's API gives and takes them in decimal. */
export const toHexId = (decimal: string): string => BigInt(decimal).toString(16);
export const toDecimalId = (hex: string): string => BigInt(`0x${hex}`).toString();
