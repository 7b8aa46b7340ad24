// Decides which members spares are to replace, and when. replace-progress.ts sees each replacement through.

import type { AutomaticAct } from '../../contracts/autopilot.ts';
import type { Reason } from '../../contracts/errors.ts';
import { type ClusterEvent, CONTROLLER_NAME } from '../../contracts/events.ts';
import { checkCapabilities } from '../../domain/engine/capabilities.ts';
import { rankHosts } from '../../domain/engine/choose-hosts.ts';
import { untilVoter } from '../../domain/engine/goals.ts';
import { isChanging } from '../../domain/engine/rollout/phases.ts';
import type { NewId } from '../../domain/engine/rule.ts';
import type { Assessment, ObservedMember } from '../../domain/health/assessment.ts';
import { isFull } from '../../domain/health/verdict.ts';
import { isWanted, wantedHosts } from '../../domain/model/state.ts';
import { type Zone, zoneOf, zoneTolerance } from '../../domain/model/zones.ts';
import { addMembers } from '../membership/changes.ts';
import {
  acted,
  backoffMs,
  checkMayAct,
  type Intention,
  msSince,
  openActs,
  policyOf,
  recentActs,
} from './acts.ts';
import { fleetBrake, type Pair } from './brake.ts';
import { findAbsence } from './evidence.ts';
import { AUTOPILOT } from './limits.ts';
import { memberGone, noSpare, replacementOff, replacementsLimited, waitsFor } from './reasons.ts';
import { describeUnusable, usableSpares } from './spares.ts';

const isDrained = ({ drain, host }: ObservedMember, { input }: Assessment): boolean =>
  drain !== undefined || input.fleet.hosts.get(host)?.drained === true;

/** Returns the voters that are gone, each with the evidence. One that has never run is left to whoever asked for it. */
export const findGoneVoters = (assessment: Assessment) =>
  assessment.members.flatMap((member) => {
    const absence = member.role === 'voter' && member.hasStarted && findAbsence(member, assessment);
    return absence && isWanted(member) && !isDrained(member, assessment) ? { member, absence } : [];
  });

/** Returns why no member of a cluster may be replaced now, whatever spares there are. */
export function checkMayReplace(host: string, assessment: Assessment): Reason | undefined {
  const { cluster, members } = assessment;
  const { name } = cluster;
  if (policyOf(cluster).replaceAfterMs === 0) return replacementOff(name, host);
  const objection = checkMayAct(assessment);
  if (objection) return objection;
  if (cluster.health === 'unavailable' || isFull(assessment)) return waitsFor(name, 'it takes writes');
  const theirs = cluster.open.find(
    ({ by, goals }) =>
      by !== CONTROLLER_NAME &&
      goals.some(
        ({ until }) =>
          until === 'rolled-out' || ((until === 'voter' || until === 'gone') && members.some(isChanging)),
      ),
  );
  if (theirs) return waitsFor(name, `the ${theirs.kind} that is under way has ended`);
  // etcd takes no new member while any voter is missing, so a removal would gain nothing.
  const gone = findGoneVoters(assessment).map(({ member }) => member);
  const missing = members.find(
    (it) =>
      it.role === 'voter' &&
      isWanted(it) &&
      !gone.includes(it) &&
      (it.health !== 'up' || isDrained(it, assessment)),
  );
  if (missing) return waitsFor(name, `${missing.host} is back in service`);
  const staying = members.filter((it) => it.role === 'voter' && !gone.includes(it)).map((it) => it.host);
  return checkCapabilities('remove-unreachable', staying, assessment.input);
}

/** Returns the zones of the members that stay once those on `leaving`, and those that spares are prepared for, are gone. */
export function remainingZones(leaving: string[], { cluster, input }: Assessment): Zone[] {
  const replaced = [...leaving, ...openActs(cluster, 'prepare-spare').map(({ host }) => host)];
  return wantedHosts(cluster).flatMap((host) => (replaced.includes(host) ? [] : [zoneOf(host, input.fleet)]));
}

/** Chooses a spare for each of these hosts. If one gets none, none does, since no spare could join. */
function chooseSpares(hosts: string[], assessment: Assessment): { pairs: Pair[]; narrows: boolean } | Reason {
  const { cluster, input } = assessment;
  const usable = usableSpares(assessment);
  const checkBrake = fleetBrake(
    assessment,
    usable.map(({ name }) => name),
  );
  const staying = remainingZones(hosts, assessment);
  const zones = [...staying];
  const pairs: Pair[] = [];
  for (const host of hosts) {
    const left = rankHosts(usable, zones, input).filter(({ name }) => !pairs.some(({ to }) => to === name));
    const objections = left.map(({ name: to }) => checkBrake([...pairs, { host, to }]));
    const spare = left[objections.indexOf(undefined)];
    if (!spare)
      return objections[0] ?? noSpare(cluster.name, hosts, usable.length, describeUnusable(assessment));
    pairs.push({ host, to: spare.name });
    zones.push(spare.zone);
  }
  const before = [...staying, ...hosts.map((host) => zoneOf(host, input.fleet))];
  return { pairs, narrows: zoneTolerance(zones) < zoneTolerance(before) };
}

/** Returns the events that ask for a member on a spare, under an operation of its own. */
export function addSpareMember(
  act: Omit<AutomaticAct, 'operation'> & { to: string },
  witness: boolean,
  { cluster, input }: Assessment,
  newId: NewId,
): ClusterEvent[] {
  const { to, reason: cause } = act;
  const operation = newId();
  const added = addMembers({ hosts: [to], witnesses: witness ? [to] : [], awaitHosts: false }, cluster.spec, {
    input,
    newId,
  });
  if (!added.ok) return [];
  return [
    acted({ ...act, operation }),
    { type: 'operation.opened', operation, kind: 'replace', goals: [untilVoter(to)], cause },
    ...added.events,
  ];
}

export function checkReplacementLimit(host: string, assessment: Assessment): Reason | undefined {
  const { cluster } = assessment;
  const times = recentActs(assessment, ({ act }) => act === 'replace').length;
  const most = Math.max(AUTOPILOT.mostReplacements, wantedHosts(cluster).length);
  return times < most ? undefined : replacementsLimited(cluster.name, host, times, AUTOPILOT.memoryMs);
}

export function foreseeReplacements(assessment: Assessment): Intention[] {
  const { cluster } = assessment;
  const begun = openActs(cluster, 'prepare-spare').map(({ host }) => host);
  const gone = findGoneVoters(assessment).filter(({ member }) => !begun.includes(member.host));
  const hosts = gone.map(({ member }) => member.host);
  const [first] = hosts;
  if (first === undefined) return [];
  const choice =
    checkMayReplace(first, assessment) ??
    checkReplacementLimit(first, assessment) ??
    chooseSpares(hosts, assessment);
  if ('code' in choice) {
    return gone.map(({ member: { host }, absence }) => ({
      act: 'replace',
      host,
      reason: memberGone(host, absence.peers),
      heldBy: choice,
    }));
  }

  const { troubledSince, clearedAt } = cluster.autopilot;
  const afterMs = policyOf(cluster).replaceAfterMs * (choice.narrows ? AUTOPILOT.narrowingFactor : 1);
  const troubledForMs = cluster.health === 'degraded' ? msSince(troubledSince?.at, assessment) : 0;
  const waitMs = Math.max(
    afterMs - Math.min(msSince(clearedAt, assessment), ...gone.map(({ absence }) => absence.forMs)),
    AUTOPILOT.outageSpreadMs - troubledForMs,
    backoffMs(
      AUTOPILOT.firstGapMs.calledOffReplacement,
      assessment,
      ({ act, host, to }) => act === 'call-off' && host !== undefined && to === undefined,
    ),
  );
  return gone.map(({ member: { host, witness }, absence }, index) => {
    const to = choice.pairs[index]?.to ?? '';
    const reason = memberGone(host, absence.peers, waitMs > 0 ? undefined : absence.forMs, choice.narrows);
    const events = (newId: NewId) =>
      addSpareMember({ act: 'prepare-spare', host, to, reason }, witness, assessment, newId);
    return { act: 'replace', host, to, reason, waitMs, events };
  });
}
