import type { Reason } from '../contracts/errors.ts';
import { are, count, list } from '../runtime/words.ts';

export const zoneHoldsQuorum = (
  cluster: string,
  zone: string,
  hosts: string[],
  better: { name: string; zone?: string | undefined },
): Reason => ({
  code: 'zone-holds-quorum',
  message: `${cluster} would lose its quorum with the zone ${zone}, since ${are(hosts, 'there')}, although ${better.name} in ${better.zone} has room`,
  hint: `Move a member: quorate replace ${cluster} ${hosts.at(-1)} ${better.name}`,
});

export const tooFewHosts = (size: number, found: string[], spares: number): Reason => ({
  code: 'too-few-hosts',
  message: `size: ${count(size, 'host')} with room ${size === 1 ? 'is' : 'are'} needed, and ${found.length === 0 ? 'there is none' : `there ${found.length === 1 ? 'is' : 'are'} only ${list(found)}`}`,
  hint: `A host must be online and not drained, and have the etcd and two free ports: see "quorate hosts".${spares > 0 ? ' Spares are not chosen, but --hosts may name them.' : ''}`,
});
