import { type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent, ClusterSpec } from '../../contracts/events.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { unknownHosts } from '../../domain/engine/unknown-names.ts';
import { noFreePorts, portPicker } from '../../domain/model/ports.ts';
import { type Cluster, isWanted, type Member, memberRef, wantedHosts } from '../../domain/model/state.ts';
import { hostDrained } from '../../reasons/hosts.ts';
import { unknownMember } from './reasons.ts';

export const unwant = (member: Member): ClusterEvent => ({
  type: 'membership.unwanted',
  ...memberRef(member),
});

export const keep = (member: Member): ClusterEvent => ({ type: 'membership.kept', ...memberRef(member) });

/** Whether a member's removal can still be cancelled. */
export const isKeepable = (member: Member): boolean =>
  !isWanted(member) && !member.removeSent && member.role === 'voter';

/** Returns all members, departed or not, that the cluster's current incarnation has had on a host. */
export const pastAndPresentMembers = (cluster: Cluster, host: string): Member[] =>
  [...cluster.departed, ...cluster.members].filter(
    (member) => member.host === host && member.clusterIncarnation === cluster.incarnation,
  );

export const notAMember = (cluster: Cluster, host: string): Refusal =>
  refuse(unknownMember(cluster.name, host, wantedHosts(cluster)));

/** Returns the events that ask for a new member on each of `hosts`, with ports for those whose address is known. */
export function addMembers(
  { hosts, witnesses, awaitHosts }: { hosts: string[]; witnesses: string[]; awaitHosts: boolean },
  spec: ClusterSpec,
  { input, newId }: Pick<DecisionContext, 'input' | 'newId'>,
  occupied: string[] = [],
): Omit<OperationRequest, 'goals'> | Refusal {
  const unknown = hosts.filter((name) => !input.fleet.hosts.has(name) && !input.host(name).stranded);
  if (unknown.length > 0 && !awaitHosts) {
    return unknownHosts(
      unknown,
      input,
      'Check the name and start its agent, or pass --await-hosts if it has yet to boot.',
    );
  }
  const pick = portPicker(input, spec);
  const events: ClusterEvent[] = [];
  for (const name of hosts) {
    const ref = { member: newId(), host: name };
    events.push({ type: 'membership.wanted', ...ref, witness: witnesses.includes(name) });
    const host = input.fleet.hosts.get(name);
    if (host?.drained) return refuse(hostDrained(name));
    // On a host that still has a member of the cluster, the new one is placed once the old one has freed its ports.
    if (!host || occupied.includes(name)) continue;
    const placement = pick(host);
    if (!placement) return refuse(noFreePorts(host));
    events.push({ type: 'membership.placed', ...ref, placement });
  }
  return { ok: true, events };
}
