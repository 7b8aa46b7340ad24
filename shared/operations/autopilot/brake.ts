import type { Reason } from '../../contracts/errors.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import type { PlannerInput } from '../../domain/model/planner-input.ts';
import { openActs } from './acts.ts';
import { brakeHolds } from './reasons.ts';
import { isSpareFor } from './spares.ts';

/** A host whose member is replaced, and the spare that takes its place. */
export interface Pair {
  host?: string | undefined;
  to?: string | undefined;
}

const countSilentHosts = ({ fleet, host }: PlannerInput): number =>
  [...fleet.hosts.keys()].filter(
    (name) => host(name).presence === 'silent' && fleet.memberships(name).length > 0,
  ).length;

/**
 * Returns a check of replacements against the brake for the whole fleet. All that has been replaced in any cluster since
 * this one lost its health counts as one outage. If that has hit several hosts, it gets half of the spares, and at least
 * one: no more of them are taken, and no more hosts are replaced.
 *
 * Decisions on two clusters do not exclude each other. So a spare is first only prepared, and the check is made again
 * with the preparations that the log has before `seq`.
 */
export function fleetBrake(
  { cluster, input }: Assessment,
  usable: string[],
  seq = Infinity,
): (wanted: Pair[]) => Reason | undefined {
  const since = cluster.autopilot.troubledSince?.seq ?? 0;
  const earlier = [...input.fleet.clusters.values()].flatMap((it) => [
    ...it.autopilot.acts.filter((act) => act.act === 'replace' && act.seq > since),
    ...openActs(it, 'prepare-spare').filter((act) => act.seq < seq),
  ]);
  const ownSpares = (pairs: Pair[]) =>
    pairs.flatMap(({ to }) => (to && isSpareFor(cluster.name, input.fleet.hosts.get(to)) ? to : []));
  const severalAreSilent = countSilentHosts(input) > 1;

  return (wanted) => {
    const pairs = [...earlier, ...wanted];
    const hosts = new Set(pairs.map(({ host }) => host));
    const taken = new Set(ownSpares(pairs));
    const spares = new Set([...usable, ...taken]).size;
    const most = Math.max(1, Math.floor(spares / 2));
    const holds = hosts.size > most || ((hosts.size > 1 || severalAreSilent) && taken.size > most);
    return holds ? brakeHolds(cluster.name, wanted.at(-1) ?? {}, most, spares) : undefined;
  };
}
