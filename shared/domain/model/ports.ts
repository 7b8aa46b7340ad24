import type { Placement } from '../../contracts/address.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { ClusterSpec } from '../../contracts/events.ts';
import { findHostSetup } from '../../contracts/import.ts';
import type { Observation } from '../../contracts/report.ts';
import { currentReport, type PlannerInput } from './planner-input.ts';
import { allMembers, beingReleased, type Cluster, type Host, type Member } from './state.ts';

export const overlap = (a: Placement, b: Placement): boolean =>
  [a.clientPort, a.peerPort].some((port) => port === b.clientPort || port === b.peerPort);

/** The members of all clusters at a host's address. A member that is being released keeps running, so it counts. */
export const membersSharingAddress = (host: Host, input: PlannerInput): Member[] =>
  input.fleet
    .hostsAt(host.address)
    .flatMap((name) =>
      input.fleet
        .clustersOn(name)
        .flatMap((cluster) =>
          [...allMembers(cluster), ...beingReleased(cluster)].filter((m) => m.host === name),
        ),
    );

/** The clusters that have a member at a host's address. */
export const clustersSharingAddress = (host: Host, input: PlannerInput): Cluster[] => [
  ...new Set(input.fleet.hostsAt(host.address).flatMap((name) => input.fleet.clustersOn(name))),
];

/**
 * Returns the ports of members that run at a host's address but are missing from the log. They stay reserved for
 * `adopt`.
 */
export function unloggedPorts(host: Host, input: PlannerInput): number[] {
  const isLogged = ({ cluster: name, member }: Observation) => {
    const cluster = input.fleet.clusters.get(name);
    const isIt = ({ incarnation }: Member) => incarnation === member;
    return cluster !== undefined && (allMembers(cluster).some(isIt) || cluster.departed.some(isIt));
  };
  return input.fleet
    .hostsAt(host.address)
    .flatMap((name) => currentReport(name, input)?.members ?? [])
    .flatMap((it) => (it.ports && !isLogged(it) ? it.ports : []));
}

export const portNumbers = ({ clientPort, peerPort }: Placement): number[] => [clientPort, peerPort];

/**
 * Returns the first pair of a host's ports that no member has. A pair that another program holds is the last resort, so
 * that the member is still placed, and its host check names the port.
 */
function findFreePair(host: Host, taken: Placement[], input: PlannerInput): Placement | undefined {
  const busy = currentReport(host.name, input)?.busyPorts ?? [];
  const forgotten = unloggedPorts(host, input);
  let fallback: Placement | undefined;
  for (let port = host.ports.first; port < host.ports.last; port += 2) {
    const pair = { agent: host.agent, address: host.address, clientPort: port, peerPort: port + 1 };
    if (taken.some((placement) => overlap(placement, pair))) continue;
    if (portNumbers(pair).some((it) => forgotten.includes(it))) continue;
    if (!busy.includes(pair.clientPort) && !busy.includes(pair.peerPort)) return pair;
    fallback ??= pair;
  }
  return fallback;
}

/** A new member takes the URLs that its host had at the import, so that its clients need no change. */
function findInheritedPair(host: Host, taken: Placement[], spec: ClusterSpec): Placement | undefined {
  const had = findHostSetup(spec, host.name)?.placement;
  if (had?.address !== host.address || taken.some((placement) => overlap(placement, had))) return undefined;
  const isInRange = portNumbers(had).every((port) => port >= host.ports.first && port <= host.ports.last);
  return isInRange ? { ...had, agent: host.agent } : undefined;
}

function chooseSchemes({ pki, imported }: ClusterSpec): Pick<Placement, 'tls' | 'peerTls'> {
  if (imported?.clientTls || imported?.peerTls) return { tls: imported.clientTls, peerTls: imported.peerTls };
  // While some member cannot dial with TLS yet, a new one listens without it too.
  return pki && pki.tlsSwitch?.phase !== 'dial' ? { tls: true } : {};
}

/** Returns a function that assigns ports to the members of one decision, so that no two of them get the same. */
export function portPicker(
  input: PlannerInput,
  spec: ClusterSpec,
): (host: Host, except?: (member: Member) => boolean) => Placement | undefined {
  const picked = [...(input.promised ?? [])];
  return (host, except) => {
    const held = membersSharingAddress(host, input).flatMap((member) =>
      except?.(member) ? [] : (member.placement ?? []),
    );
    const pickedHere = picked.filter(({ address }) => address === host.address);
    const taken = [...held, ...pickedHere];
    const pair = findInheritedPair(host, taken, spec) ?? findFreePair(host, taken, input);
    if (pair) picked.push(pair);
    return pair && { ...pair, ...chooseSchemes(spec) };
  };
}

export const noFreePorts = ({ name, address, ports }: Host): Reason => ({
  code: 'no-free-ports',
  host: name,
  message: `${name} has no free pair of ports: other members at ${address} have all of ${ports.first}-${ports.last}`,
  hint: `Each member takes two. Restart the agent on ${name} with a wider --ports range.`,
});
