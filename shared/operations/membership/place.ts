import type { ClusterEvent } from '../../contracts/events.ts';
import type { Rule } from '../../domain/engine/rule.ts';
import type { World } from '../../domain/model/planner-input.ts';
import { forgottenPortsAt, neighboursOf, overlap, portPicker, portsOf } from '../../domain/model/ports.ts';
import { type Cluster, type Host, isWanted, type Member, refOf } from '../../domain/model/state.ts';

/** The member that must leave a host before this one can take its place there. */
export const predecessorOf = <M extends Member>(member: Member, members: M[]): M | undefined =>
  members.find(
    (other) => other.host === member.host && other.incarnation !== member.incarnation && !isWanted(other),
  );

function isPlaced({ placement, placedAtSeq = 0 }: Member, host: Host, world: World): boolean {
  if (placement?.agent !== host.agent || placement.address !== host.address) return false;
  if (placement.clientPort < host.ports.first || placement.peerPort > host.ports.last) return false;
  if (forgottenPortsAt(host, world).some((port) => portsOf(placement).includes(port))) return false;
  // Decisions on two clusters do not exclude each other, so both may have picked these ports. The log's order settles it.
  return !neighboursOf(host, world).some(
    (other) =>
      other.placement && (other.placedAtSeq ?? 0) < placedAtSeq && overlap(other.placement, placement),
  );
}

/** The members that etcd has not been told of, and whose address and ports are missing or out of date. */
export function unplaced(cluster: Cluster, world: World): { member: Member; host: Host }[] {
  return cluster.members.flatMap((member) => {
    const host = world.fleet.hosts.get(member.host);
    const free = isWanted(member) && member.role === 'none' && !member.proposed;
    const due = host && free && !predecessorOf(member, cluster.members) && !isPlaced(member, host, world);
    return due ? { member, host } : [];
  });
}

export const place: Rule = ({ cluster, world }) => {
  const pick = portPicker(world, cluster.spec);
  return unplaced(cluster, world).flatMap(({ member, host }): ClusterEvent[] => {
    const placement = pick(host, (other) => other.incarnation === member.incarnation);
    return placement ? [{ type: 'membership.placed', ...refOf(member), placement }] : [];
  });
};
