import type { Reason } from '../contracts/errors.ts';
import type { ClusterView } from '../contracts/views.ts';
import { list } from '../runtime/words.ts';
import type { WantedCluster } from './cluster-file.ts';

/** Returns the hosts that now stand for one: itself, the spare that has replaced it, or both while that is under way. */
function standIns(host: string, view: ClusterView): string[] {
  const to = view.autopilot?.replaced.find((it) => it.host === host)?.to;
  return [...(view.hosts.includes(host) ? [host] : []), ...(to === undefined ? [] : standIns(to, view))];
}

/** Returns how many members a cluster has, not counting the spares that are being prepared. */
export const clusterSize = ({ hosts, autopilot }: ClusterView): number =>
  hosts.filter((host) => !autopilot?.replaced.some((it) => it.host === host)).length;

/**
 * Reads a file's hosts as they stand today, so that a file that is older than an automatic replacement does not undo it.
 * A file that names the spare as well knows of the replacement, and is taken at its word.
 */
export function withStandIns(wanted: WantedCluster, view: ClusterView | undefined): WantedCluster {
  if (!view) return wanted;
  if (wanted.size !== undefined) return { ...wanted, hosts: view.hosts };
  const resolve = (host: string) => {
    const found = standIns(host, view);
    return found.length === 0 || found.some((it) => it !== host && wanted.hosts.includes(it)) ? host : found;
  };
  return {
    ...wanted,
    hosts: [...new Set(wanted.hosts.flatMap(resolve))],
    witnesses: wanted.witnesses?.flatMap(resolve),
  };
}

export function standInNotes(wanted: WantedCluster, view: ClusterView | undefined): Reason[] {
  const { hosts } = withStandIns(wanted, view);
  return wanted.hosts.flatMap((host) => {
    if (!view || hosts.includes(host)) return [];
    const now = list(standIns(host, view));
    return {
      code: 'host-replaced',
      host,
      message: `the file names ${host}, which the autopilot has replaced with ${now} in ${wanted.name}, and that stays so`,
      hint: `Write ${now} in the file. To move the member back instead: quorate replace ${wanted.name} ${now} ${host}`,
    };
  });
}
