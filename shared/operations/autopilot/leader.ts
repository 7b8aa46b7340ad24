import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { TIMING } from '../../contracts/timing.ts';
import { checkCapabilities } from '../../domain/engine/capabilities.ts';
import { requestStep } from '../../domain/engine/requested-steps.ts';
import { isServing } from '../../domain/engine/rollout/phases.ts';
import type { NewId, Rule } from '../../domain/engine/rule.ts';
import type { Assessment, ObservedMember } from '../../domain/health/assessment.ts';
import { findLag, findSlowDisk } from '../../domain/health/causes.ts';
import { isSettled } from '../../domain/health/verdict.ts';
import { memberRef } from '../../domain/model/state.ts';
import {
  acted,
  backoffMs,
  calledOff,
  checkMayAct,
  type Intention,
  msSince,
  openActs,
  policyOf,
} from './acts.ts';
import { findProbe } from './evidence.ts';
import { AUTOPILOT } from './limits.ts';
import { leaderCutOff, leaderMovesOff, leaderSlow, tookTooLong, waitsFor } from './reasons.ts';

/** Returns the probes between two members, in both directions. A member whose agent is silent has made none. */
const probesBetween = (a: ObservedMember, b: ObservedMember, assessment: Assessment) =>
  [findProbe(a, b, assessment), findProbe(b, a, assessment)].filter((probe) => probe !== undefined);

const isLinkBroken = (a: ObservedMember, b: ObservedMember, assessment: Assessment): boolean =>
  probesBetween(a, b, assessment).some(
    ({ failures, ageMs }) => failures >= TIMING.failuresForDown && ageMs >= AUTOPILOT.brokenLinkMs,
  );

/**
 * Whether the leader's messages still reach a voter. On a congested link its probes get lost in the backlog. A new leader
 * would then send that backlog again over the same link, and the voter would fall further behind.
 */
const isReceiving = (member: ObservedMember, assessment: Assessment): boolean =>
  findLag(member, assessment) !== undefined ||
  (member.own?.progress?.idleMs ?? Infinity) < AUTOPILOT.brokenLinkMs;

function isLinkSound(a: ObservedMember, b: ObservedMember, assessment: Assessment): boolean {
  const probes = probesBetween(a, b, assessment);
  return probes.length > 0 && probes.every(({ failures, steady }) => failures === 0 && steady);
}

/** Whether a voter would be a leader with none of the faults for which leadership is moved. */
const wouldLeadWell = (member: ObservedMember, voters: ObservedMember[], assessment: Assessment): boolean =>
  member.health === 'up' &&
  isServing(member) &&
  !member.witness &&
  !member.drain &&
  !findSlowDisk(member) &&
  voters.every((other) => other === member || isLinkSound(member, other, assessment));

function checkMayMove(
  leader: ObservedMember,
  to: ObservedMember,
  assessment: Assessment,
): Reason | undefined {
  const { cluster, input } = assessment;
  if (!policyOf(cluster).autoMoveLeader) return leaderMovesOff(cluster.name, to.host);
  return (
    checkMayAct(assessment) ??
    checkCapabilities('move-leader', [leader.host, to.host], input) ??
    (isSettled(assessment) ? undefined : waitsFor(cluster.name, 'its open operations have ended'))
  );
}

export function foreseeLeaderMove(assessment: Assessment): Intention[] {
  const { cluster, members } = assessment;
  const voters = members.filter(({ role }) => role === 'voter');
  const leader = voters.find(({ id }) => id === assessment.leader);
  if (!leader || openActs(cluster, 'move-leader').length > 0) return [];
  const cutOff = voters.filter(
    (it) => it !== leader && isLinkBroken(leader, it, assessment) && !isReceiving(it, assessment),
  );
  if (cutOff.length === 0 && !findSlowDisk(leader)) return [];
  const target = voters.find((it) => it !== leader && wouldLeadWell(it, voters, assessment));
  const memberId = target?.id;
  if (!target || memberId === undefined) return [];

  const { host } = leader;
  const to = target.host;
  const cutOffHosts = cutOff.map((it) => it.host);
  const reason = cutOff.length > 0 ? leaderCutOff(host, cutOffHosts, to) : leaderSlow(host, to);
  const act = { act: 'move-leader', host, to, reason } as const;
  const heldBy = checkMayMove(leader, target, assessment);
  if (heldBy) return [{ ...act, heldBy }];
  const events = (newId: NewId): ClusterEvent[] => {
    const operation = newId();
    const { goals } = requestStep(cluster, { kind: 'move-leader', ...memberRef(target), memberId }, newId);
    return [
      acted({ ...act, operation }),
      { type: 'operation.opened', operation, kind: 'move-leader', goals, cause: reason },
    ];
  };
  const waitMs = backoffMs(AUTOPILOT.firstGapMs.moveLeader, assessment, (it) => it.act === 'move-leader');
  return [{ ...act, events, waitMs }];
}

/** Ends a move that etcd has not made in time, so that it cannot happen later, when its grounds may be gone. */
export const callOffLeaderMove: Rule = (assessment) => {
  const { cluster } = assessment;
  const late = openActs(cluster, 'move-leader').find(
    ({ at }) => msSince(at, assessment) > AUTOPILOT.longestMoveMs,
  );
  return late
    ? calledOff({ operation: late.operation, reason: tookTooLong(cluster.name, 'move of leadership') })
    : [];
};
