import { clientUrlOf, peerUrlOf } from '../../shared/contracts/address.ts';
import type { Peer } from '../../shared/contracts/assignment.ts';
import type { RosterMember } from '../../shared/contracts/report.ts';
import type { Endpoint } from './etcd.ts';
import type { Enlisted } from './machine.ts';

export type PeerEndpoint = Endpoint & Peer;

/** The agent's own member, at the address that its etcd really has. */
export function ownEndpoint({ host, identity, placement }: Enlisted, address: string): Endpoint {
  const here = { ...placement, address };
  const { memberId: id, clusterId } = identity;
  return { host, id, clusterId, clientUrl: clientUrlOf(here), peerUrl: peerUrlOf(here) };
}

export const peerEndpoints = ({ peers, identity }: Enlisted): PeerEndpoint[] =>
  peers.map((peer) => ({ ...peer, clusterId: identity.clusterId }));

/** An entry of etcd's list, as the assignment knows it or, for one that it does not know, as the list has it. */
export function listedEndpoint(
  { id, peerUrl, clientUrl = '' }: RosterMember,
  assignment: Enlisted,
): PeerEndpoint {
  const { clusterId } = assignment.identity;
  const known = peerEndpoints(assignment).find((peer) => peer.id === id);
  return known ?? { host: id, id, clusterId, peerUrl, clientUrl, witness: false, away: true };
}
