import { memberPeerUrl } from '../../contracts/address.ts';
import type { Rule } from '../../domain/engine/rule.ts';
import { isWanted, memberRef, quorumSize } from '../../domain/model/state.ts';
import { deriveClusterId, deriveFounderId } from '../../etcd/ids.ts';

/**
 * Bootstraps the cluster, once, with every member whose address is known: all are told at once, online or not.
 * A majority of the wanted hosts is enough, and those that have never booted, or are drained, join as learners later.
 */
export const bootstrap: Rule = ({ cluster, input }) => {
  if (cluster.bootstrap) return [];
  const wanted = cluster.members.filter(isWanted);
  const founders = wanted
    .filter(({ host, drain }) => !drain && !input.fleet.hosts.get(host)?.drained)
    .flatMap((member) => (member.placement ? { member, peerUrl: memberPeerUrl(member.placement) } : []))
    // A witness starts last, and so is the least likely to win the first election. The rest are in the order in which
    // etcd probes them, so that once the first one serves, no other founder's probe gets past it.
    .sort((a, b) => Number(a.member.witness) - Number(b.member.witness) || (a.peerUrl < b.peerUrl ? -1 : 1));
  if (founders.length < quorumSize(wanted.length) || founders.every(({ member }) => member.witness))
    return [];

  const listed = founders.map(({ member, peerUrl }) => ({
    ...memberRef(member),
    peerUrl,
    memberId: deriveFounderId(peerUrl, cluster.incarnation),
  }));
  const clusterId = deriveClusterId(listed.map(({ memberId }) => memberId));
  return [{ type: 'cluster.bootstrapped', clusterId, founders: listed }];
};
