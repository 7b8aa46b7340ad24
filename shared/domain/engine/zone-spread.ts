import type { Reason } from '../../contracts/errors.ts';
import { isSpareFor } from '../../operations/autopilot/spares.ts';
import { zoneHoldsQuorum } from '../../reasons/zones.ts';
import type { PlannerInput } from '../model/planner-input.ts';
import { type Cluster, type Host, quorumSize, wantedHosts } from '../model/state.ts';
import { countIn, zoneOf } from '../model/zones.ts';
import { hasRoom, rankHosts } from './choose-hosts.ts';

/** Warns if the loss of one zone would cost the quorum, and a move to a host that has room would spread the members. */
export function zoneWarnings(cluster: Cluster, input: PlannerInput): Reason[] {
  const hosts = wantedHosts(cluster);
  const zones = hosts.map((host) => zoneOf(host, input.fleet));
  const zone = zones.find((it) => it && hosts.length - countIn(it, zones) < quorumSize(hosts.length));
  if (zone === undefined) return [];
  const crowded = hosts.filter((_, index) => zones[index] === zone);
  const isReserved = (host: Host) => host.spareFor !== undefined && !isSpareFor(cluster.name, host);
  const elsewhere = [...input.fleet.hosts.values()].filter(
    (host) =>
      host.zone &&
      !isReserved(host) &&
      countIn(host.zone, zones) + 1 < crowded.length &&
      !hosts.includes(host.name),
  );
  const better = rankHosts(elsewhere, zones, input).find((host) => hasRoom(host, cluster.spec, input));
  return better ? [zoneHoldsQuorum(cluster.name, zone, crowded, better)] : [];
}
