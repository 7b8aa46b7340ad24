// Tells apart the process, the disk, the network and a backlog, for a member whose etcd runs and serves no read.

import { memberPeerUrl } from '../../contracts/address.ts';
import type { Reason } from '../../contracts/errors.ts';
import { TIMING } from '../../contracts/timing.ts';
import type { Lag } from '../../reasons/diagnosis.ts';
import {
  cutOffUnexplained,
  hostOverloaded,
  leaderStalled,
  memberBehind,
  pathIsSlow,
  pathsFail,
  peerPortUnreachable,
  slowLink,
} from '../../reasons/diagnosis.ts';
import type { Assessment, ObservedMember } from './assessment.ts';
import { explainClientFailures } from './impairment.ts';
import { findReportAgeMs, findSighting } from './sightings.ts';

export const findSlowDisk = ({ own }: ObservedMember): Reason | undefined =>
  own?.warnings.find(({ code }) => code === 'slow-disk');

export const findThrottling = ({ own }: ObservedMember): Reason | undefined =>
  own?.warnings.find(({ code }) => code === 'cpu-throttled');

/** Returns what holds up a member on its own host. */
const findLocalCause = (member: ObservedMember): Reason | undefined =>
  findSlowDisk(member) ?? findThrottling(member);

/** Returns the members that are up, and do not answer this member's host. */
const findSilentPeers = (member: ObservedMember, { members }: Assessment): ObservedMember[] =>
  members.filter((peer) => peer.health === 'up' && (findSighting(member, peer)?.failures ?? 0) > 0);

/** Whether a member and the members that are up can all reach each other. */
export const isConnected = (member: ObservedMember, assessment: Assessment): boolean =>
  member.unreachableFrom.length === 0 && findSilentPeers(member, assessment).length === 0;

/** Estimates the last entry that a member has applied by now, since the reports of two hosts differ in age. */
function estimateIndex(member: ObservedMember, assessment: Assessment): number | undefined {
  const { own } = member;
  const ageMs = findReportAgeMs(member, assessment) ?? 0;
  const index = own?.status?.appliedIndex ?? own?.status?.raftIndex;
  return index === undefined
    ? undefined
    : index + Math.floor(((own?.progress?.entriesPerSecond ?? 0) * ageMs) / 1000);
}

/** Returns how far behind a voter is, if that is why it serves no read: the leader's messages do arrive. */
export function findLag(member: ObservedMember, assessment: Assessment): Lag | undefined {
  const { own, because } = member;
  const leader = assessment.members.find(({ id }) => id !== undefined && id === assessment.leader);
  if (!own?.status || own.quorum || !leader || leader === member || findLocalCause(member)) return undefined;
  if (because !== 'cut-off' && because !== 'unreachable') return undefined;
  // Congestion also delays the member's own probes. If only those of its peers fail, its port is closed to them.
  const probe = findSighting(member, leader);
  if (because === 'unreachable' && probe?.failures === 0 && probe.steady && !probe.roundTripMs)
    return undefined;
  // On a congested link probes fail too. A follower that hears nothing forgets its leader within two seconds.
  const isReceiving =
    own.status.leader === leader.id || (own.progress?.idleMs ?? Infinity) < TIMING.electionGraceMs / 2;
  const gap = (estimateIndex(leader, assessment) ?? 0) - (estimateIndex(member, assessment) ?? 0);
  if (!isReceiving || gap <= 0) return undefined;
  const ahead = leader.own?.progress;
  const rates = own.progress &&
    ahead && { own: own.progress.entriesPerSecond, leader: ahead.entriesPerSecond };
  return { leader: leader.host, entries: gap, rates };
}

/** Every read goes through the leader, so its disk or its CPU limit holds up its present and its recent followers. */
function explainStalledLeader(member: ObservedMember, assessment: Assessment): Reason | undefined {
  const followed = member.own?.status?.leader ?? assessment.leader;
  const leader = assessment.members.find(({ id }) => id !== undefined && id === followed);
  const cause = leader && findLocalCause(leader);
  return cause && isConnected(member, assessment)
    ? leaderStalled(member.host, leader.host, cause)
    : undefined;
}

/** Returns the cause that the evidence shows, nearest to the member first, since each also looks like those after it. */
export function explainFromEvidence(member: ObservedMember, assessment: Assessment): Reason | undefined {
  const { host, own, because, health } = member;
  if (!own?.process || (own.quorum && health !== 'down')) return undefined;
  if (own.frozen && because === 'not-answering') return own.frozen;
  // A member that answers its own host, and none of the others, is cut off whatever its disk does.
  const local = because === 'unreachable' ? findThrottling(member) : findLocalCause(member);
  if (local || because === 'not-answering' || own.stage !== 'voter') return local;
  const lag = findLag(member, assessment);
  return (
    explainClientFailures(member, assessment) ??
    explainStalledLeader(member, assessment) ??
    (lag && memberBehind(assessment.cluster.name, host, lag))
  );
}

/** Whether a member has answered on its own host well after its peers' probes began to fail, so that its host is up. */
export function outlivesProbes(member: ObservedMember, assessment: Assessment): boolean {
  const self = findSighting(member, member);
  const reportAgeMs = findReportAgeMs(member, assessment) ?? Infinity;
  return self?.failures === 0 && self.ageMs + reportAgeMs + TIMING.steadyMs < member.downForMs;
}

/** Says what the probes show of a member that has no quorum while others have one. */
export function explainCutOff(member: ObservedMember, assessment: Assessment): Reason {
  const { host, placement, unreachableFrom } = member;
  const silent = findSilentPeers(member, assessment).map((peer) => peer.host);
  if (!isConnected(member, assessment))
    return pathsFail(host, placement && memberPeerUrl(placement), silent, unreachableFrom);
  const ownMs = findSighting(member, member)?.roundTripMs;
  if (ownMs !== undefined) return hostOverloaded(host, ownMs);
  for (const peer of assessment.members) {
    const peerMs = findSighting(member, peer)?.roundTripMs;
    if (peerMs !== undefined) return pathIsSlow(host, peer.host, peerMs);
  }
  return cutOffUnexplained(assessment.cluster.name, host);
}

/** Warns of pairs of members that are slow to answer each other, while neither is slow to answer its own host. */
export function slowLinks({ cluster, members }: Assessment): Reason[] {
  const slowMs = (from: ObservedMember, to: ObservedMember) => {
    const sighting = findSighting(from, to);
    return sighting?.failures === 0 && !findSighting(from, from)?.roundTripMs
      ? sighting.roundTripMs
      : undefined;
  };
  return members.flatMap((one, index) =>
    members.slice(index + 1).flatMap((other) => {
      const [there, back] = [slowMs(one, other), slowMs(other, one)];
      return there && back ? slowLink(cluster.name, one.host, other.host, Math.min(there, back)) : [];
    }),
  );
}

/** Warns of members that no peer can dial. Raft goes on over the connections that such a member opens itself. */
export function closedPeerPorts({ members }: Assessment): Reason[] {
  return members.flatMap((member) => {
    const { host, health, own, placement, unreachableFrom, downForMs } = member;
    const sightings = members.flatMap((peer) => (peer === member ? [] : (findSighting(peer, member) ?? [])));
    const isClosed = unreachableFrom.length > 0 && sightings.every(({ failures }) => failures > 0);
    // A quorum that it reports from before the probes began to fail would prove nothing.
    const hasContact = health === 'up' && own?.quorum && downForMs > TIMING.electionGraceMs;
    return isClosed && hasContact && placement
      ? peerPortUnreachable(host, placement.peerPort, unreachableFrom)
      : [];
  });
}
