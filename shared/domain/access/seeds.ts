import { type Cluster, isWanted } from '../model/state.ts';

/** Returns the snapshots that founders have yet to start from, each with the hosts of those founders. */
export function seedsInUse(cluster: Cluster | undefined): { id: string; hosts: string[] }[] {
  if (!cluster || cluster.destroyed) return [];
  const { seed, members, successor } = cluster;
  return [
    { seed, members },
    { seed: successor?.bootstrap.seed, members: successor?.members ?? [] },
  ].flatMap(({ seed, members }) => {
    // Until the bootstrap, any wanted member may turn out to be a founder.
    const waiting = members.filter(
      (member) => isWanted(member) && !member.hasStarted && (member.founder || !cluster.bootstrap),
    );
    const hosts = waiting.filter(({ founder }) => founder).map(({ host }) => host);
    return seed && waiting.length > 0 ? { id: seed.snapshot.id, hosts } : [];
  });
}

export const isRestoring = (host: string, cluster: Cluster | undefined, id: string): boolean =>
  seedsInUse(cluster).some((seed) => seed.id === id && seed.hosts.includes(host));
