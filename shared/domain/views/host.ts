import type { Reason } from '../../contracts/errors.ts';
import type { HostView } from '../../contracts/views.ts';
import { logBehind } from '../health/halt.ts';
import type { World } from '../model/planner-input.ts';
import type { Host } from '../model/state.ts';
import { hostWarnings } from './warnings.ts';

/** Members that have left their clusters, and whose etcd this host's agent has never said that it stopped. */
const unconfirmedStandDowns = (host: string, { fleet }: World): Reason[] =>
  fleet.clustersOn(host).flatMap(({ name, departed }) =>
    departed.some((member) => member.host === host && !member.retired && member.role !== 'none')
      ? {
          code: 'stand-down-pending',
          host,
          message: `${host} has not confirmed that its etcd of ${name} has stopped`,
          hint: `It is stopped when its agent returns. If the host is gone for good: quorate hosts forget ${host}`,
        }
      : [],
  );

type Listed = Pick<Host, 'name' | 'address' | 'ports' | 'drained'>;

export function hostView({ name, address, ports, drained }: Listed, world: World): HostView {
  const hearing = world.host(name);
  const report = hearing.presence === 'online' ? hearing.report : undefined;
  const running = [...new Set(report?.members.map(({ cluster }) => cluster))];
  return {
    name,
    online: report !== undefined,
    address,
    ports,
    drained,
    agentVersion: report?.agentVersion ?? null,
    capabilities: report?.capabilities ?? [],
    nodeVersion: report?.nodeVersion ?? null,
    etcdVersions: report?.etcdVersions ?? [],
    restoreTools: report?.restoreTools ?? null,
    clusters: world.fleet
      .clustersOn(name)
      .filter(({ members }) => members.some(({ host }) => host === name))
      .map((cluster) => cluster.name),
    warnings: [
      ...hostWarnings(name, world),
      ...(report ? [] : unconfirmedStandDowns(name, world)),
      ...running.flatMap((cluster) => logBehind(cluster, [name], world) ?? []),
    ],
  };
}

/** All registered hosts, and those whose agents say why they cannot register. */
export function listedHosts(world: World): Listed[] {
  const { hosts } = world.fleet;
  const newcomers = world
    .stranded()
    .flatMap(({ host: name, address, ports }) =>
      hosts.has(name) ? [] : { name, address, ports, drained: false },
    );
  return [...hosts.values(), ...newcomers];
}
