import type { HostView } from '../../contracts/views.ts';
import { logBehind } from '../halt.ts';
import type { Host } from '../state.ts';
import type { World } from '../world.ts';
import { hostWarnings } from './warnings.ts';

export function hostView({ name, address, ports, drained }: Host, world: World): HostView {
  const hearing = world.host(name);
  const report = hearing.presence === 'online' ? hearing.report : undefined;
  const running = [...new Set(report?.members.map(({ cluster }) => cluster))];
  return {
    name,
    online: report !== undefined,
    address,
    ports,
    drained,
    etcdVersions: report?.etcdVersions ?? [],
    clusters: world.fleet
      .clustersOn(name)
      .filter(({ members }) => members.some(({ host }) => host === name))
      .map((cluster) => cluster.name),
    warnings: [
      ...hostWarnings(name, world),
      ...running.flatMap((cluster) => logBehind(cluster, [name], world) ?? []),
    ],
  };
}
