// Chooses hosts for new members, where no person names them.

import type { ClusterSpec } from '../../contracts/events.ts';
import { isVersion } from '../../etcd/version.ts';
import { checkLaterEvent } from '../health/halt.ts';
import { currentReport, offeredVersions, type PlannerInput } from '../model/planner-input.ts';
import { portNumbers, portPicker } from '../model/ports.ts';
import type { Host } from '../model/state.ts';
import { countIn, type Zone } from '../model/zones.ts';
import { checkCapabilities, specNeeds } from './capabilities.ts';

export function hasFreePorts(host: Host, spec: ClusterSpec, input: PlannerInput): boolean {
  const busy = currentReport(host.name, input)?.busyPorts ?? [];
  const placement = portPicker(input, spec)(host);
  return placement !== undefined && !portNumbers(placement).some((port) => busy.includes(port));
}

/** Whether a host could start a member with this spec now, as far as its report shows. */
export function hasRoom(host: Host, spec: ClusterSpec, input: PlannerInput): boolean {
  const { name } = host;
  const report = currentReport(name, input);
  if (!report || report.etcdVersions.length === 0 || host.drained) return false;
  if (checkLaterEvent(name, input.fleet) || checkCapabilities(specNeeds(spec), [name], input)) return false;
  return hasFreePorts(host, spec, input);
}

/** Puts first the hosts whose zones occur least often in `taken`, and among those the ones with the fewest members. */
export function rankHosts(hosts: Host[], taken: Zone[], { fleet }: PlannerInput): Host[] {
  return hosts
    .map((host) => ({ host, beside: countIn(host.zone, taken), load: fleet.memberships(host.name).length }))
    .sort((a, b) => a.beside - b.beside || a.load - b.load || (a.host.name < b.host.name ? -1 : 1))
    .map(({ host }) => host);
}

/** Chooses up to `size` hosts that have room, spread over as many zones as there are. Spares are left alone. */
export function chooseHosts(size: number, spec: ClusterSpec, input: PlannerInput): Host[] {
  const { etcdVersion } = spec;
  const hasVersion = ({ name }: Host) =>
    etcdVersion === undefined || offeredVersions(name, input)?.some((it) => isVersion(it, etcdVersion));
  const candidates = [...input.fleet.hosts.values()].filter((host) => !host.spareFor && hasVersion(host));
  const chosen: Host[] = [];
  while (chosen.length < size) {
    const zones = chosen.map(({ zone }) => zone);
    const next = rankHosts(candidates, zones, input).find(
      (host) => !chosen.includes(host) && hasRoom(host, spec, input),
    );
    if (!next) break;
    chosen.push(next);
  }
  return chosen;
}
