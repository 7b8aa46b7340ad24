import type { Reason } from '../../contracts/errors.ts';
import type { Observation, ProbeResult } from '../../contracts/report.ts';
import { TIMING } from '../../contracts/timing.ts';
import type { MemberHealth } from '../../contracts/views.ts';
import type { PlannerInput } from '../model/planner-input.ts';
import type { Member } from '../model/state.ts';

/** An observation that is fresh enough to count, with the member that it comes from. */
export interface FreshObservation {
  member: Member;
  observation: Observation;
  /** The age of its report. Add this to the ages inside the observation. */
  ageMs: number;
}

export function freshObservation(member: Member, input: PlannerInput): FreshObservation | undefined {
  const agentStatus = input.host(member.host);
  if (agentStatus.presence !== 'online') return undefined;
  const observation = agentStatus.report.members.find((observed) => observed.member === member.incarnation);
  return observation && { member, observation, ageMs: agentStatus.ageMs };
}

/** The fault that an agent reports of its member. A seed that is still being restored is none. */
export const observedFault = ({ reason }: Observation): Reason | undefined =>
  reason?.code === 'seed-pending' ? undefined : reason;

export interface HealthEvidence {
  health: MemberHealth;
  /** Why the member counts as `down`. */
  because?: 'not-running' | 'not-answering' | 'unreachable' | 'cut-off';
  /** How long its probes have been failing, or 0. */
  downForMs: number;
  /** The hosts whose probes of its peer port keep failing. */
  unreachableFrom: string[];
}

const reportsDown = ({ failures }: Pick<ProbeResult, 'failures'>): boolean =>
  failures >= TIMING.failuresForDown;

/** Whether a member's etcd has only just begun to answer, so that its peers may not have probed it since. */
export const hasJustStarted = (id: string | undefined, own: Observation): boolean =>
  own.stage !== 'voter' &&
  own.contactAgeMs === undefined &&
  own.sightings.some((it) => it.id === id && it.failures === 0 && !it.steady);

/** Whether a firewall keeps a member's own agent from its client port, so that the agent knows nothing of its quorum. */
export const isClosedToOwnAgent = (
  id: string | undefined,
  { status, clientFailures = [] }: Observation,
): boolean => status === undefined && clientFailures.some((it) => it.id === id && it.cause === 'dropped');

/** Returns the results of the other hosts' probes of a member, with their ages as of now. */
function peerProbeResults(id: string | undefined, observations: FreshObservation[]) {
  return observations.flatMap(({ member, observation, ageMs }) => {
    const result = member.id === id ? undefined : observation.sightings.find((it) => it.id === id);
    if (!result) return [];
    const { status, contactAgeMs = Infinity } = observation;
    const hasLedSince = status?.leader === member.id && contactAgeMs < result.ageMs;
    return { failures: result.failures, ageMs: result.ageMs + ageMs, by: member, hasLedSince };
  });
}

/** Decides whether the member with this etcd id is up. `own` is its own agent's observation, if there is one. */
export function memberHealth(
  id: string | undefined,
  own: FreshObservation | undefined,
  observations: FreshObservation[],
): HealthEvidence {
  const probeResults = peerProbeResults(id, observations);
  const downReports = probeResults.filter(reportsDown);
  const answered = probeResults.filter(({ failures }) => failures === 0);
  const verdict = (health: MemberHealth, because?: HealthEvidence['because']): HealthEvidence => ({
    health,
    because,
    downForMs: Math.max(0, ...downReports.map(({ ageMs }) => ageMs)),
    unreachableFrom: downReports.map(({ by }) => by.host),
  });

  const self = own?.observation.sightings.find((probeResult) => probeResult.id === id);
  if (own && !own.observation.process) return verdict('down', 'not-running');
  if (own && (!self || reportsDown(self))) return verdict('down', 'not-answering');

  const justStarted = own && own.ageMs < TIMING.steadyMs && hasJustStarted(id, own.observation);
  if (downReports.length > 0 && !justStarted) {
    // The last report of a host that has just died or been cut off looks as fresh as any other. So failed probes are
    // overruled only by a later sign of life, or by a successful probe from a host that nobody reports as down.
    const failedAgoMs = Math.min(...downReports.map(({ ageMs }) => ageMs));
    const contactAgoMs = own ? own.ageMs + (own.observation.contactAgeMs ?? Infinity) : Infinity;
    const overruled = answered.some(
      ({ ageMs, by }) => ageMs < failedAgoMs || !peerProbeResults(by.id, observations).some(reportsDown),
    );
    if (!overruled && contactAgoMs >= failedAgoMs) return verdict('down', 'unreachable');
  }

  // A member that the leader cannot reach gets no entries, whoever else it answers. Its own agent would say so.
  if (!own && downReports.some(({ hasLedSince }) => hasLedSince)) return verdict('down', 'unreachable');
  if (!own) return verdict(probeResults.some((probeResult) => !reportsDown(probeResult)) ? 'up' : 'unknown');
  // If no member has a quorum, none of them counts as cut off.
  const cutOff = !own.observation.quorum && observations.some(({ observation }) => observation.quorum);
  // The agent learns of the quorum through the client port, so if that is closed to it, the member may well vote.
  if (!own.observation.quorum && isClosedToOwnAgent(id, own.observation)) return verdict('unknown');
  return cutOff ? verdict('down', 'cut-off') : verdict('up');
}
