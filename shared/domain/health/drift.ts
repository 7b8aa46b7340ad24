import type { Reason } from '../../contracts/errors.ts';
import { hasHadUrl, isWanted } from '../model/state.ts';
import type { Assessment } from './assessment.ts';

/**
 * Returns the ways in which etcd's member list differs from what Quorate made it, each with the command that fixes it.
 */
export function findDrift({ cluster, members, unmanaged, missing, memberList }: Assessment): Reason[] {
  const etcdctl = `eval "$(quorate env ${cluster.name})"; etcdctl`;
  const added = unmanaged.map(
    ({ id, name, peerUrl, learner }): Reason => ({
      code: 'drift-foreign-member',
      message: `etcd lists a ${learner ? 'learner' : 'voter'} that Quorate did not add: ${id} ${name ? `(${name}) ` : ''}at ${peerUrl}`,
      hint: `Quorate leaves it alone, and adds no member while it is there. To remove it: ${etcdctl} member remove ${id}`,
    }),
  );
  const removed = missing.filter(isWanted).map(
    ({ host, id }): Reason => ({
      code: 'drift-missing-member',
      host,
      message: `${host} (${id}) was removed from etcd's member list, but not by Quorate`,
      hint: `To bring it back: quorate replace ${cluster.name} ${host} ${host}. To let it go: quorate remove ${cluster.name} ${host}`,
    }),
  );
  const repointed = members.flatMap((member): Reason[] => {
    const { host, id, registeredUrl } = member;
    const listed = memberList?.members.find((entry) => entry.id === id)?.peerUrl;
    if (listed === undefined || listed === registeredUrl || hasHadUrl(member, listed)) return [];
    return [
      {
        code: 'drift-peer-url',
        host,
        message: `etcd lists ${host} at ${listed}, but it listens on ${registeredUrl}`,
        hint: `To put it back: ${etcdctl} member update ${id} --peer-urls='${registeredUrl}'`,
      },
    ];
  });
  return [...added, ...removed, ...repointed];
}
