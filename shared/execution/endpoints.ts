import { memberClientUrl, memberPeerUrl } from '../contracts/address.ts';
import type { Assignment, JoinedAssignment } from '../contracts/assignment.ts';
import type { MemberListEntry } from '../contracts/report.ts';
import type { Endpoint } from '../etcd/client.ts';

export type PeerEndpoint = Endpoint & {
  witness: boolean;
  drained: boolean;
  /** It is leaving, drained or unmanaged, and so is a poor choice of leader. */
  away: boolean;
  /** It is not about to be stopped, and so is the best choice of leader. */
  hadTurn: boolean;
};

/** The endpoint of the agent's own member, at the address and with the scheme that its etcd really listens on. */
export function ownEndpoint(
  { host, member, identity, placement }: JoinedAssignment,
  address: string,
  tls = placement.tls,
): Endpoint {
  const here = { ...placement, address, tls };
  const { memberId: id, clusterId } = identity;
  return {
    host,
    id,
    clusterId,
    clientUrl: memberClientUrl(here),
    peerUrl: memberPeerUrl(here),
    caller: member,
  };
}

export const peerEndpoints = ({ member, peers, bootstrap, hadTurn = [] }: Assignment): PeerEndpoint[] =>
  peers.flatMap(({ host, id, witness, leaving, drain, placement }) =>
    bootstrap
      ? {
          host,
          id,
          witness,
          drained: drain !== undefined,
          away: leaving || drain !== undefined,
          hadTurn: hadTurn.includes(id),
          clusterId: bootstrap.clusterId,
          clientUrl: memberClientUrl(placement),
          peerUrl: memberPeerUrl(placement),
          caller: member,
        }
      : [],
  );

/**
 * Returns the endpoint of an entry of etcd's member list, from the assignment if that has it, or else from the entry.
 */
export function listedEndpoint(
  { id, peerUrl, clientUrl = '' }: MemberListEntry,
  assignment: JoinedAssignment,
): PeerEndpoint {
  const { clusterId } = assignment.identity;
  const known = peerEndpoints(assignment).find((peer) => peer.id === id);
  return (
    known ?? {
      host: id,
      id,
      clusterId,
      peerUrl,
      clientUrl,
      caller: assignment.member,
      witness: false,
      drained: false,
      away: true,
      hadTurn: false,
    }
  );
}
