import type { PlannedStep } from '../contracts/commands.ts';
import type { Reason } from '../contracts/errors.ts';
import type { ClusterView, HostView } from '../contracts/views.ts';
import { list } from '../runtime/words.ts';
import { type Problem, withPlace } from './problem.ts';
import type { DeclaredCluster } from './read.ts';

/**
 * Checks that each host has ports for all the clusters together. Each dry run sees only the ports that are free now,
 * so two clusters may count on the same ones.
 */
export function checkPortRanges(clusters: DeclaredCluster[], hosts: HostView[]): Problem[] {
  const poolKey = ({ address, ports }: HostView) => `${address} ${ports.first}-${ports.last}`;
  const taken = new Map<string, string[]>();
  const take = (host: HostView, names: string[]) => {
    const all = [...(taken.get(poolKey(host)) ?? []), ...names];
    taken.set(poolKey(host), all);
    return all;
  };
  for (const host of hosts) take(host, host.clusters);
  return clusters.flatMap(({ wanted: { name, hosts: names }, locate }) =>
    hosts
      .filter((host) => names.includes(host.name) && !host.clusters.includes(name))
      .flatMap((host) => {
        const { first, last } = host.ports;
        const sharing = take(host, [name]);
        if (sharing.length * 2 <= last - first + 1) return [];
        return withPlace(locate('hosts'), {
          code: 'no-free-ports',
          host: host.name,
          message: `${name}: the ports ${first}-${last} of ${host.name} are too few for ${list([...new Set(sharing)])}`,
          hint: `Each member takes two. Restart the agent on ${host.name} with a wider --ports range.`,
        });
      })
      .slice(0, 1),
  );
}

/** Hides the ports in a cluster's dry run that an earlier cluster in the file will take, and warns of that instead. */
export function hideContestedPorts(plans: { steps: PlannedStep[]; warnings: Reason[] }[]): void {
  const takers = new Map<string, string>();
  for (const plan of plans) {
    const notes: Reason[] = [];
    for (const step of plan.steps) {
      const claimPort = ({ address, client }: { address: string; client: number }) => {
        const socket = `${address} ${client}`;
        if (!takers.has(socket)) takers.set(socket, step.cluster);
        return takers.get(socket);
      };
      const contested = step.ports?.filter((it) => claimPort(it) !== step.cluster) ?? [];
      if (contested.length === 0) continue;
      step.ports = step.ports?.filter((it) => !contested.includes(it));
      notes.push({
        code: 'other-ports',
        host: contested[0]?.host,
        message: `${step.cluster} gets later ports on ${list(contested.map(({ host }) => host))}, since ${list([...new Set(contested.flatMap((it) => claimPort(it) ?? []))])} comes before it`,
        hint: `"quorate status ${step.cluster}" shows its endpoints once it has them.`,
      });
    }
    // The controller's own notes name the ports that are now hidden.
    if (notes.length > 0)
      plan.warnings = [...plan.warnings.filter(({ code }) => code !== 'other-ports'), ...notes];
  }
}

/**
 * Checks that no two members at one address share a metrics port. The controller does not allocate these ports, so it
 * would form the second member, which would then be blocked.
 */
export function checkMetricsPorts(
  clusters: DeclaredCluster[],
  views: ClusterView[],
  hosts: HostView[],
): Problem[] {
  const addresses = new Map(hosts.map(({ name, address }) => [name, address]));
  const viewsByName = new Map(views.map((view) => [view.name, view]));
  const holders = new Map<string, string>();
  const socketKey = (host: string, port: number) => `${addresses.get(host) ?? host} ${port}`;
  const claims = clusters.flatMap(({ wanted: { name, hosts: names, metricsPort }, locate }) => {
    const view = viewsByName.get(name);
    viewsByName.delete(name);
    const port = metricsPort ?? view?.metricsPort;
    const has = (host: string) => view?.metricsPort === port && view?.hosts.includes(host);
    return port ? names.map((host) => ({ name, host, port, locate, held: has(host) })) : [];
  });
  const standing = [...viewsByName.values()].flatMap(({ name, hosts: names, metricsPort: port }) =>
    port ? names.map((host) => ({ name, host, port })) : [],
  );
  for (const { name, host, port } of [...standing, ...claims.filter(({ held }) => held)])
    holders.set(socketKey(host, port), `${name} on ${host}`);

  return claims.flatMap(({ name, host, port, locate, held }) => {
    if (held) return [];
    const holder = holders.get(socketKey(host, port));
    if (!holder) {
      holders.set(socketKey(host, port), `${name} on ${host}`);
      return [];
    }
    return withPlace(locate('metricsPort'), {
      code: 'port-busy',
      host,
      message: `${name}: the metrics port ${port} at the address of ${host} is also that of ${holder}`,
      hint: 'Members of one cluster each need an address of their own, and clusters that share a host need different ports.',
    });
  });
}
