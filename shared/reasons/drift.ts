// The ways in which etcd's member list can differ from what Quorate made it.

import type { Reason } from '../contracts/errors.ts';
import type { MemberListEntry } from '../contracts/report.ts';

const etcdctl = (cluster: string): string => `eval "$(quorate env ${cluster})"; etcdctl`;

export const unmanagedMember = (
  cluster: string,
  { id, name, peerUrl, learner }: MemberListEntry,
): Reason => ({
  code: 'drift-foreign-member',
  message: `etcd lists a ${learner ? 'learner' : 'voter'} that Quorate did not add: ${id} ${name ? `(${name}) ` : ''}at ${peerUrl}`,
  hint: `Quorate leaves it alone, and adds no member while it is there. To remove it: ${etcdctl(cluster)} member remove ${id}`,
});

export const memberMissing = (cluster: string, host: string, id: string | undefined): Reason => ({
  code: 'drift-missing-member',
  host,
  message: `${host} (${id}) was removed from etcd's member list, but not by Quorate`,
  hint: `To bring it back: quorate replace ${cluster} ${host} ${host}. To let it go: quorate remove ${cluster} ${host}`,
});

export const peerUrlChanged = (
  cluster: string,
  host: string,
  id: string | undefined,
  listed: string,
  registeredUrl: string | undefined,
): Reason => ({
  code: 'drift-peer-url',
  host,
  message: `etcd lists ${host} at ${listed}, but it listens on ${registeredUrl}`,
  hint: `To put it back: ${etcdctl(cluster)} member update ${id} --peer-urls='${registeredUrl}'`,
});

export const unmanagedBlocksJoin = (
  cluster: string,
  host: string,
  { id, peerUrl }: MemberListEntry,
): Reason => ({
  code: 'drift-foreign-member',
  host,
  message: `${host} cannot join while etcd lists ${id} at ${peerUrl}, which Quorate did not add`,
  hint: `To remove it: ${etcdctl(cluster)} member remove ${id}`,
});
