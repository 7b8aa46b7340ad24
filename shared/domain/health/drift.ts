import type { Reason } from '../../contracts/errors.ts';
import { memberMissing, peerUrlChanged, unmanagedMember } from '../../reasons/drift.ts';
import { hasHadUrl, isWanted } from '../model/state.ts';
import type { Assessment } from './assessment.ts';

/**
 * Returns the ways in which etcd's member list differs from what Quorate made it, each with the command that fixes it.
 */
export function findDrift({ cluster, members, unmanaged, missing, memberList }: Assessment): Reason[] {
  const added = unmanaged.map((entry) => unmanagedMember(cluster.name, entry));
  const removed = missing.filter(isWanted).map(({ host, id }) => memberMissing(cluster.name, host, id));
  const repointed = members.flatMap((member): Reason[] => {
    const { host, id, registeredUrl } = member;
    const listed = memberList?.members.find((entry) => entry.id === id)?.peerUrl;
    if (listed === undefined || listed === registeredUrl || hasHadUrl(member, listed)) return [];
    return [peerUrlChanged(cluster.name, host, id, listed, registeredUrl)];
  });
  return [...added, ...removed, ...repointed];
}
