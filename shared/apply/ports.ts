import type { PlannedStep } from '../contracts/commands.ts';
import type { Reason } from '../contracts/errors.ts';
import type { ClusterView, HostView } from '../contracts/views.ts';
import { list } from '../runtime/words.ts';
import { located, type Problem } from './problem.ts';
import type { Declared } from './read.ts';

/** Each dry run sees the ports that are free now, so two clusters may count on the same. */
export function crowded(clusters: Declared[], hosts: HostView[]): Problem[] {
  const poolOf = ({ address, ports }: HostView) => `${address} ${ports.first}-${ports.last}`;
  const taken = new Map<string, string[]>();
  const take = (host: HostView, names: string[]) => {
    const all = [...(taken.get(poolOf(host)) ?? []), ...names];
    taken.set(poolOf(host), all);
    return all;
  };
  for (const host of hosts) take(host, host.clusters);
  return clusters.flatMap(({ wanted: { name, hosts: names }, placeOf }) =>
    hosts
      .filter((host) => names.includes(host.name) && !host.clusters.includes(name))
      .flatMap((host) => {
        const { first, last } = host.ports;
        const sharing = take(host, [name]);
        if (sharing.length * 2 <= last - first + 1) return [];
        return located(placeOf('hosts'), {
          code: 'no-free-ports',
          host: host.name,
          message: `${name}: the ports ${first}-${last} of ${host.name} are too few for ${list([...new Set(sharing)])}`,
          hint: `Each member takes two. Restart the agent on ${host.name} with a wider --ports range.`,
        });
      })
      .slice(0, 1),
  );
}

/** For the same reason, a later cluster's dry run shows ports that an earlier one in the file will take. */
export function hideContestedPorts(plans: { steps: PlannedStep[]; warnings: Reason[] }[]): void {
  const takers = new Map<string, string>();
  for (const plan of plans) {
    const notes: Reason[] = [];
    for (const step of plan.steps) {
      const takerOf = ({ address, client }: { address: string; client: number }) => {
        const socket = `${address} ${client}`;
        if (!takers.has(socket)) takers.set(socket, step.cluster);
        return takers.get(socket);
      };
      const contested = step.ports?.filter((it) => takerOf(it) !== step.cluster) ?? [];
      if (contested.length === 0) continue;
      step.ports = step.ports?.filter((it) => !contested.includes(it));
      notes.push({
        code: 'other-ports',
        host: contested[0]?.host,
        message: `${step.cluster} gets later ports on ${list(contested.map(({ host }) => host))}, since ${list([...new Set(contested.flatMap((it) => takerOf(it) ?? []))])} comes before it`,
        hint: `"quorate status ${step.cluster}" shows its endpoints once it has them.`,
      });
    }
    // The controller's own notes name the ports that are now hidden.
    if (notes.length > 0)
      plan.warnings = [...plan.warnings.filter(({ code }) => code !== 'other-ports'), ...notes];
  }
}

/** The controller hands out no metrics ports, so a second member with the same would be formed and then block. */
export function sharedMetricsPorts(clusters: Declared[], views: ClusterView[], hosts: HostView[]): Problem[] {
  const addresses = new Map(hosts.map(({ name, address }) => [name, address]));
  const viewsByName = new Map(views.map((view) => [view.name, view]));
  const holders = new Map<string, string>();
  const socketOf = (host: string, port: number) => `${addresses.get(host) ?? host} ${port}`;
  const claims = clusters.flatMap(({ wanted: { name, hosts: names, metricsPort }, placeOf }) => {
    const view = viewsByName.get(name);
    viewsByName.delete(name);
    const port = metricsPort ?? view?.metricsPort;
    const has = (host: string) => view?.metricsPort === port && view?.hosts.includes(host);
    return port ? names.map((host) => ({ name, host, port, placeOf, held: has(host) })) : [];
  });
  const standing = [...viewsByName.values()].flatMap(({ name, hosts: names, metricsPort: port }) =>
    port ? names.map((host) => ({ name, host, port })) : [],
  );
  for (const { name, host, port } of [...standing, ...claims.filter(({ held }) => held)])
    holders.set(socketOf(host, port), `${name} on ${host}`);

  return claims.flatMap(({ name, host, port, placeOf, held }) => {
    if (held) return [];
    const holder = holders.get(socketOf(host, port));
    if (!holder) {
      holders.set(socketOf(host, port), `${name} on ${host}`);
      return [];
    }
    return located(placeOf('metricsPort'), {
      code: 'port-busy',
      host,
      message: `${name}: the metrics port ${port} at the address of ${host} is also that of ${holder}`,
      hint: 'Members of one cluster each need an address of their own, and clusters that share a host need different ports.',
    });
  });
}
