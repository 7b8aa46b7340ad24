// The faults of a member that still votes. They make its cluster degraded, and mean nothing to the planner.

import { memberClientUrl } from '../../contracts/address.ts';
import type { Reason } from '../../contracts/errors.ts';
import { TIMING } from '../../contracts/timing.ts';
import { clientPortUnreachable } from '../../reasons/diagnosis.ts';
import { isWanted } from '../model/state.ts';
import type { Assessment, ObservedMember } from './assessment.ts';
import { findReportAgeMs, findSighting } from './sightings.ts';

export const findCrashLoop = ({ own }: ObservedMember): Reason | undefined =>
  own?.warnings.find(({ code }) => code === 'crash-loop');

/** A witness serves no clients, and a member that is stopping or has yet to serve is not expected to. */
function shouldServeClients(member: ObservedMember): boolean {
  const { role, witness, drain, interrupted, own, placement } = member;
  if (role !== 'voter' || witness || drain || interrupted || own?.stopping || !isWanted(member)) return false;
  if (!own) return member.health === 'up';
  // Until its restart, a member listens on its old address, and with its old scheme.
  const { address, tls = placement?.tls } = own.process ?? {};
  return own.stage === 'voter' && address === placement?.address && Boolean(tls) === Boolean(placement?.tls);
}

/**
 * Whether a host's failures to connect say something about a member. They do not if its own link is bad, or if it
 * cannot shake hands with its own member either, which points to its certificate or its clock.
 */
const canJudge = (prober: ObservedMember, member: ObservedMember): boolean =>
  prober.own !== undefined &&
  prober.health !== 'down' &&
  isWanted(prober) &&
  findSighting(prober, member)?.roundTripMs === undefined &&
  !prober.own.clientFailures?.some((it) => it.id === prober.id && it.cause === 'handshake');

/** Whether a member is slow to answer even its own host. A late answer then says nothing about a client port. */
const isOverloaded = (member: ObservedMember): boolean =>
  findSighting(member, member)?.roundTripMs !== undefined;

/** Returns the hosts on which a new client is not served by this member, with the step that fails for each. */
export function findClientFailures(
  member: ObservedMember,
  assessment: Assessment,
): { host: string; cause: string }[] {
  const { members } = assessment;
  const { id, own, placement, because } = member;
  if (!placement || !members.some((it) => it.own?.clientFailures) || !shouldServeClients(member)) return [];
  if (because !== undefined && because !== 'cut-off') return [];
  const url = memberClientUrl(placement);
  // A failure may be left over from a defragmentation or a stall, when etcd answered nobody. So may a whole report.
  const isSettled = (prober: ObservedMember) => {
    const reportAgeMs = findReportAgeMs(prober, assessment) ?? 0;
    const answeringMs = (own?.progress?.answeringMs ?? Infinity) - reportAgeMs;
    return !own || (own.quorum && own.status !== undefined && answeringMs >= TIMING.clientProbe.settledMs);
  };
  const probers = members.filter((it) => it === member || canJudge(it, member));
  const failures = probers.flatMap((prober) => {
    const failure = prober.own?.clientFailures?.find((it) => it.id === id);
    if (failure?.url !== url) return [];
    if (failure.cause === 'unanswered' && (isOverloaded(member) || isOverloaded(prober))) return [];
    const isNetworkFault = ['dropped', 'refused', 'unresolved'].includes(failure.cause);
    return isSettled(prober) || (isNetworkFault && !own?.quorum)
      ? { host: prober.host, cause: failure.cause }
      : [];
  });
  // A failure on its own host alone matters only if it leaves the agent without evidence, or if no other host can try.
  const isOnlyLocal = failures.every(({ host }) => host === member.host) && probers.length > 1 && own?.quorum;
  return isOnlyLocal ? [] : failures;
}

const SHORTAGES = ['open-files-low', 'cpu-throttled', 'connections-low'];

export function explainClientFailures(member: ObservedMember, assessment: Assessment): Reason | undefined {
  const { host, placement } = member;
  const failures = findClientFailures(member, assessment);
  const cause = (failures.find((it) => it.host !== host) ?? failures[0])?.cause;
  if (!placement || cause === undefined) return undefined;
  // An etcd that is short of descriptors, CPU or connections fails new clients first, and the network is then not at fault.
  const shortage = member.own?.warnings.find(({ code }) => SHORTAGES.includes(code));
  const target = {
    cluster: assessment.cluster.name,
    url: memberClientUrl(placement),
    port: placement.clientPort,
  };
  const reason = clientPortUnreachable(
    host,
    target,
    failures.map((it) => it.host),
    cause,
  );
  return shortage && (cause === 'unanswered' || shortage.code === 'connections-low')
    ? { ...reason, message: `${reason.message}; ${shortage.message}`, hint: shortage.hint }
    : reason;
}

/** Returns what is wrong with a member that serves its own agent. */
export const explainImpairment = (member: ObservedMember, assessment: Assessment): Reason | undefined =>
  findCrashLoop(member) ?? explainClientFailures(member, assessment);
