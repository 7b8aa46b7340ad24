import type { ClusterEvent } from '../../contracts/events.ts';
import type { Rule } from '../../domain/engine/rule.ts';
import type { PlannerInput } from '../../domain/model/planner-input.ts';
import {
  membersSharingAddress,
  overlap,
  portNumbers,
  portPicker,
  unloggedPorts,
} from '../../domain/model/ports.ts';
import {
  type Cluster,
  findPredecessor,
  type Host,
  isWanted,
  type Member,
  memberRef,
} from '../../domain/model/state.ts';

function isPlaced({ placement, placedAtSeq = 0 }: Member, host: Host, input: PlannerInput): boolean {
  if (placement?.agent !== host.agent || placement.address !== host.address) return false;
  if (placement.clientPort < host.ports.first || placement.peerPort > host.ports.last) return false;
  if (unloggedPorts(host, input).some((port) => portNumbers(placement).includes(port))) return false;
  // Decisions on two clusters do not exclude each other, so both may have picked these ports. The first in the log
  // wins.
  return !membersSharingAddress(host, input).some(
    (other) =>
      other.placement && (other.placedAtSeq ?? 0) < placedAtSeq && overlap(other.placement, placement),
  );
}

/** Returns the members that etcd has not been told of, and whose address and ports are missing or out of date. */
export function unplaced(cluster: Cluster, input: PlannerInput): { member: Member; host: Host }[] {
  return cluster.members.flatMap((member) => {
    const host = input.fleet.hosts.get(member.host);
    const free = isWanted(member) && member.role === 'none' && !member.addSent;
    const due = host && free && !findPredecessor(member, cluster.members) && !isPlaced(member, host, input);
    return due ? { member, host } : [];
  });
}

/** Gives those members an address and ports. */
export const place: Rule = ({ cluster, input }) => {
  const pick = portPicker(input, cluster.spec);
  return unplaced(cluster, input).flatMap(({ member, host }): ClusterEvent[] => {
    const placement = pick(host, (other) => other.incarnation === member.incarnation);
    return placement ? [{ type: 'membership.placed', ...memberRef(member), placement }] : [];
  });
};
