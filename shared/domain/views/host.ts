import type { Reason } from '../../contracts/errors.ts';
import type { HostView } from '../../contracts/views.ts';
import { stopUnconfirmed } from '../../reasons/hosts.ts';
import { checkLogBehind } from '../health/halt.ts';
import { currentReport, type PlannerInput } from '../model/planner-input.ts';
import type { Host } from '../model/state.ts';
import { hostWarnings } from './warnings.ts';

/** Warns of members that have left their clusters, and whose etcd this host's agent has not confirmed as stopped. */
const unconfirmedStops = (host: string, { fleet }: PlannerInput): Reason[] =>
  fleet
    .clustersOn(host)
    .flatMap(({ name, departed }) =>
      departed.some((member) => member.host === host && !member.retired && member.role !== 'none')
        ? stopUnconfirmed(name, host)
        : [],
    );

type Listed = Pick<Host, 'name' | 'address' | 'ports' | 'drained' | 'zone' | 'spareFor'>;

export function hostView(
  { name, address, ports, drained, zone, spareFor }: Listed,
  input: PlannerInput,
): HostView {
  const report = currentReport(name, input);
  const running = [...new Set(report?.members.map(({ cluster }) => cluster))];
  return {
    name,
    online: report !== undefined,
    address,
    ports,
    drained,
    zone: zone ?? null,
    spare: spareFor !== undefined,
    spareFor: spareFor ?? [],
    agentVersion: report?.agentVersion ?? null,
    capabilities: report?.capabilities ?? [],
    nodeVersion: report?.nodeVersion ?? null,
    etcdVersions: report?.etcdVersions ?? [],
    restoreTools: report?.restoreTools ?? null,
    clusters: input.fleet.memberships(name),
    warnings: [
      ...hostWarnings(name, input),
      ...(report ? [] : unconfirmedStops(name, input)),
      ...running.flatMap((cluster) => checkLogBehind(cluster, [name], input) ?? []),
    ],
  };
}

/** Returns all registered hosts, and those whose agents report why they cannot register. */
export function listedHosts(input: PlannerInput): Listed[] {
  const { hosts } = input.fleet;
  const newcomers = input
    .stranded()
    .flatMap(({ host: name, address, ports }) =>
      hosts.has(name) ? [] : { name, address, ports, drained: false },
    );
  return [...hosts.values(), ...newcomers];
}
