import type { Placement } from '../../contracts/address.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { getsOtherPorts } from '../../reasons/membership.ts';
import type { PlannerInput } from '../model/planner-input.ts';
import { clustersSharingAddress, portNumbers, unloggedPorts } from '../model/ports.ts';
import { allMembers, type Cluster, type Host } from '../model/state.ts';

interface Placed {
  host: string;
  placement: Placement;
}

/**
 * Says who has the first pair of a host's ports. `placed` are the members that get their ports in the same decision.
 */
function holderOfFirstPair(host: Host, cluster: string, placed: Placed[], input: PlannerInput): string {
  const first = [host.ports.first, host.ports.first + 1];
  const isOnIt = ({ placement }: { placement?: Placement }) =>
    placement?.address === host.address && portNumbers(placement).some((port) => first.includes(port));
  const other = clustersSharingAddress(host, input).find((it) => allMembers(it).some(isOnIt))?.name;
  if (other !== undefined || placed.some(isOnIt)) return `a member of ${other ?? cluster}`;
  const forgotten = unloggedPorts(host, input).some((port) => first.includes(port));
  return forgotten ? 'a member that the event log has lost' : 'another program';
}

/** Notes the members that do not get the first pair of their host's ports, which is where clients look first. */
export function otherPorts(cluster: string, placed: Placed[], input: PlannerInput): Reason[] {
  const hostsBy = new Map<string, string[]>();
  for (const { host: name, placement } of placed) {
    const host = input.fleet.hosts.get(name);
    if (!host || placement.clientPort === host.ports.first) continue;
    const { first } = host.ports;
    const how = `the ports ${placement.clientPort} and ${placement.peerPort}, since ${holderOfFirstPair(host, cluster, placed, input)} has ${first} or ${first + 1}`;
    hostsBy.set(how, [...(hostsBy.get(how) ?? []), name]);
  }
  return [...hostsBy].map(([how, hosts]) => getsOtherPorts(cluster, hosts, how));
}

/** Returns those notes for a command's events. A restore that keeps a host's ports needs none. */
export function portNotes(
  name: string,
  events: ClusterEvent[],
  before: Cluster | undefined,
  input: PlannerInput,
): Reason[] {
  const isNew = ({ host, placement }: Placed) =>
    !before?.members.some((it) => it.host === host && it.placement?.clientPort === placement.clientPort);
  const placed = events.flatMap((event): Placed[] => {
    if (event.type === 'membership.placed') return [event];
    return event.type === 'restore.requested' ? event.founders.filter(isNew) : [];
  });
  return otherPorts(name, placed, input);
}
