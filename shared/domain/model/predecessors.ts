// The earlier incarnations of a cluster, which a restore, a recovery or a destroy has ended, and the warnings about
// them.

import { memberClientUrl } from '../../contracts/address.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { EndedIncarnation, Predecessor } from '../../contracts/predecessors.ts';
import { TIMING } from '../../contracts/timing.ts';
import { oldMajorityMayServe } from '../../reasons/clusters.ts';
import type { Fleet } from './fleet.ts';
import { currentReport, type PlannerInput } from './planner-input.ts';
import { type Cluster, type Departed, quorumSize } from './state.ts';

/** The incarnations of a cluster that have ended. `adopt --keep` can bring one back, and then it does not count. */
export const endedIncarnations = ({
  ended = [],
  incarnation,
  destroyed,
  released,
}: Cluster): EndedIncarnation[] =>
  ended.filter((it) => it.incarnation !== incarnation || (destroyed && !released));

/** The voters of an ended incarnation whose agents have not confirmed a stop, and whose hosts are not forgotten. */
const unaccountedVoters = ({ voters }: EndedIncarnation, { departed }: Cluster, fleet: Fleet): Departed[] =>
  departed.filter(
    ({ incarnation, retired, host }) =>
      !retired && voters.includes(incarnation) && !fleet.hostEvenIfForgotten(host)?.forgotten,
  );

export const listPredecessors = (cluster: Cluster, fleet: Fleet): Predecessor[] =>
  endedIncarnations(cluster).map((ended) => ({
    ...ended,
    unaccounted: unaccountedVoters(ended, cluster, fleet).flatMap(
      ({ incarnation: member, host, id, placement }) =>
        id !== undefined && placement ? { member, host, id, placement } : [],
    ),
  }));

/**
 * Returns how long ago an incarnation ended. If the clock has been set back since, it returns the longest possible
 * time.
 */
export function endedAgoMs(cluster: Cluster, incarnation: string, now: Date): number | undefined {
  const ended = endedIncarnations(cluster).find((it) => it.incarnation === incarnation);
  if (!ended) return undefined;
  const agoMs = now.getTime() - Date.parse(ended.at);
  return agoMs < -TIMING.clockOffsetMs ? Number.MAX_SAFE_INTEGER : agoMs;
}

function warnOfOldMajority(ended: EndedIncarnation, cluster: Cluster, input: PlannerInput): Reason[] {
  // An agent that reports is told to retire its member, and does so within a moment. A host that is missing from this
  // log is left out too: it could not be forgotten, so the warning would never clear.
  const silent = unaccountedVoters(ended, cluster, input.fleet).filter(
    ({ host }) => input.host(host).presence !== 'online' && input.fleet.hosts.has(host),
  );
  if (silent.length < quorumSize(ended.voters.length)) return [];
  const hosts = silent.map(({ host }) => host);
  const endpoints = silent.flatMap(({ placement }) => (placement ? memberClientUrl(placement) : []));
  return [oldMajorityMayServe(cluster.name, ended.clusterId, hosts, endpoints)];
}

function warnOfLateService(
  { host, incarnation, setAside }: Departed,
  { name }: Cluster,
  input: PlannerInput,
): Reason[] {
  const isCleared = currentReport(host, input)?.cleared?.includes(incarnation);
  if (isCleared || setAside === undefined || !input.fleet.hosts.has(host)) return [];
  return [
    {
      code: 'old-member-served',
      host,
      message: `the old member on ${host} had a quorum after the earlier ${name} had been replaced, so it may have acknowledged writes that ${name} lacks. Its data is in ${setAside} on ${host}`,
      hint: 'Take what you need from that data. This warning goes when you move the folder away or delete it, as "quorate set-aside delete" does.',
    },
  ];
}

/** Warns of members of earlier incarnations that may still serve clients, or that served after their cluster ended. */
export const predecessorWarnings = (cluster: Cluster, input: PlannerInput): Reason[] => [
  ...endedIncarnations(cluster).flatMap((ended) => warnOfOldMajority(ended, cluster, input)),
  ...cluster.departed.flatMap((member) =>
    member.servedLate ? warnOfLateService(member, cluster, input) : [],
  ),
];

/** Converts the predecessors in an assignment into what an adoption records, since the log may have lost their end. */
export function adoptedPredecessors(predecessors: Predecessor[] = []) {
  return {
    ended: predecessors.map(({ unaccounted: _, ...ended }): EndedIncarnation => ended),
    strays: predecessors.flatMap(({ incarnation, unaccounted }) =>
      unaccounted.map((it) => ({ ...it, incarnation })),
    ),
  };
}
