import type { ClusterView } from '../../shared/sdk/index.ts';
import { heartbeats } from './health.ts';
import type { Site } from './site.ts';

/** The shortest wait before a replacement that a policy may have. */
export const SHORTEST_WAIT = { policy: { replaceAfterMs: 10_000 } };

/** Waits for enough reports from these hosts, which come every two seconds, to outlast the shortest wait. */
export const outlastWait = (site: Site, hosts: string[]) => heartbeats(site, hosts, 8);

/** Starts an agent for each entry, with these flags. */
export const startAgentsWith = (site: Site, flags: Record<string, string>, pairs = 1) =>
  Promise.all(
    Object.entries(flags).map(([host, line]) =>
      site.startAgents([host], { args: line.split(' ').filter(Boolean), pairs }),
    ),
  );

/** Returns what the autopilot has done to a cluster, or to all, oldest first. */
export const readActs = async (site: Site, cluster?: string) =>
  (await site.events(cluster)).flatMap((event) => (event.type === 'autopilot.acted' ? event : []));

/** Returns the reason with this code, if it holds back something that the autopilot would do. */
export const heldBy = (view: ClusterView, code: string) =>
  view.autopilot.next.find((it) => it.heldBy?.code === code)?.heldBy;

/** Returns the arguments of the `quorate` command that a hint ends in. */
export function hintedCommand({ hint }: { hint: string }): string[] {
  const command = /: quorate ([^:]+)$/.exec(hint)?.[1];
  if (!command) throw new Error(`the hint ends in no command: ${hint}`);
  return command.split(' ');
}
