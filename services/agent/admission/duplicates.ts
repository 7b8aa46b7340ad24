import { urlAddress } from '../../../shared/contracts/address.ts';
import { RUNS_ELSEWHERE } from '../../../shared/contracts/admission.ts';
import type { Assignment, JoinedAssignment } from '../../../shared/contracts/assignment.ts';
import type { Reason } from '../../../shared/contracts/errors.ts';
import { type Etcd, EtcdError, orError } from '../../../shared/etcd/client.ts';
import { ownEndpoint, peerEndpoints } from '../../../shared/execution/endpoints.ts';

/** An etcd that runs under this member's id on another machine. */
export interface Duplicate {
  /** A phrase that says where it runs, or which peer sees it. */
  where: string;
  /** Its address, if it answered there under the member's id. Otherwise it may be a peer that took the address. */
  provenAt?: string | undefined;
}

export const runsElsewhere = ({ host, cluster }: Assignment, { where }: Duplicate): Reason => ({
  code: RUNS_ELSEWHERE,
  host,
  message: `the member of ${cluster} on ${host} already runs ${where}, so this machine does not start it`,
  hint: 'If this machine is a copy of that one, stop its agent, empty its --dir and --etcd-dir, and give it another --host.',
});

async function probeAddress(
  address: string,
  assignment: JoinedAssignment,
  etcd: Etcd,
): Promise<Duplicate | undefined> {
  const endpoint = ownEndpoint(assignment, address);
  if (typeof (await orError(etcd.listedUrl(endpoint, endpoint.id))) !== 'string') return undefined;
  // Only the client port tells which member this is, and that port does not answer until there is a quorum.
  const status = await orError(etcd.status(endpoint));
  if (status instanceof EtcdError && status.kind === 'stranger') return undefined;
  return { where: `at ${endpoint.peerUrl}`, provenAt: status instanceof EtcdError ? undefined : address };
}

async function probeUrls(
  urls: unknown[],
  assignment: JoinedAssignment,
  etcd: Etcd,
): Promise<Duplicate | undefined> {
  const addresses = new Set(
    urls.flatMap((url) => (typeof url === 'string' && URL.canParse(url) ? urlAddress(url) : [])),
  );
  const duplicates = await Promise.all(
    [...addresses].map((address) => probeAddress(address, assignment, etcd)),
  );
  return duplicates.find((duplicate) => duplicate !== undefined);
}

/** Looks for a duplicate at the addresses in the member's assignment. Call it only while etcd is not running here. */
export function findDuplicate(assignment: JoinedAssignment, etcd: Etcd): Promise<Duplicate | undefined> {
  const { member, peers, placement } = assignment;
  const registered = peers.find((peer) => peer.member === member)?.registeredUrl;
  return probeUrls([ownEndpoint(assignment, placement.address).peerUrl, registered], assignment, etcd);
}

/** Looks for a duplicate through the peers, which know its new address and may reach it when this machine cannot. */
export async function findDuplicateThroughPeers(
  assignment: JoinedAssignment,
  hasMoved: boolean,
  etcd: Etcd,
): Promise<Duplicate | undefined> {
  const { memberId } = assignment.identity;
  const peers = peerEndpoints(assignment).filter(({ id }) => id !== memberId);
  const listed = await Promise.all(peers.map((peer) => orError(etcd.listedUrl(peer, memberId))));
  const duplicate = await probeUrls(listed, assignment, etcd);
  // Peers are slow to notice a host that has lost power, and an ordinary reboot must not wait for them.
  if (duplicate || !hasMoved) return duplicate;
  const active = await Promise.all(peers.map((peer) => orError(etcd.activePeers(peer))));
  const seenBy = peers.find((_, index) => {
    const ids = active[index];
    return Array.isArray(ids) && ids.includes(memberId);
  });
  return seenBy && { where: `somewhere, since ${seenBy.host} is connected to it` };
}
