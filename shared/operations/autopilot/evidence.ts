import { TIMING } from '../../contracts/timing.ts';
import type { Assessment, ObservedMember } from '../../domain/health/assessment.ts';
import { findLag } from '../../domain/health/causes.ts';
import { findReportAgeMs, findSighting } from '../../domain/health/sightings.ts';
import { isStarting } from '../../domain/health/verdict.ts';
import { quorumSize } from '../../domain/model/state.ts';

/** The result of one member's probes of another's peer port, with its age as of now. */
export function findProbe(from: ObservedMember, to: ObservedMember, assessment: Assessment) {
  const probe = findSighting(from, to);
  return probe && { ...probe, ageMs: probe.ageMs + (findReportAgeMs(from, assessment) ?? 0) };
}

/** The peers that have failed to reach a member, and for how long a majority of the voters has. */
export interface Absence {
  peers: string[];
  forMs: number;
}

/**
 * Returns the evidence that a member is gone: a majority of the voters cannot reach it, and no peer can. This asks more
 * than the health `down` does, and the member's own agent can only speak against it.
 */
export function findAbsence(member: ObservedMember, assessment: Assessment): Absence | undefined {
  if (member.health !== 'down' || member.own?.quorum || isStarting(member)) return undefined;
  // The probes of a member that is behind get lost in its backlog, while the leader's messages do reach it.
  if (findLag(member, assessment)) return undefined;
  const voters = assessment.members.filter(({ role }) => role === 'voter');
  const probes = voters.flatMap((peer) => {
    const probe = peer !== member && findProbe(peer, member, assessment);
    return probe ? { ...probe, peer } : [];
  });
  if (probes.some(({ failures }) => failures === 0)) return undefined;
  const failing = probes.filter(
    ({ failures, peer }) => failures >= TIMING.failuresForDown && peer.own?.quorum,
  );
  const forMs = failing.map(({ ageMs }) => ageMs).sort((a, b) => b - a)[quorumSize(voters.length) - 1];
  return forMs === undefined ? undefined : { peers: failing.map(({ peer }) => peer.host), forMs };
}
