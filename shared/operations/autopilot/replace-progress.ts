// A replacement has two parts. While the spare is prepared, etcd is untouched, and the replacement is called off as soon
// as its grounds are in doubt. Then the old member is removed, if it still does not answer, and the spare joins.

import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { Goal } from '../../contracts/steps.ts';
import { rankHosts } from '../../domain/engine/choose-hosts.ts';
import { sameGoal, untilGone, untilVoter } from '../../domain/engine/goals.ts';
import { planStep } from '../../domain/engine/plan-steps.ts';
import { type NewId, type Rule, withdrawal } from '../../domain/engine/rule.ts';
import { startObstacles } from '../../domain/engine/start-obstacles.ts';
import { supersede } from '../../domain/engine/supersede.ts';
import type { Assessment, ObservedMember } from '../../domain/health/assessment.ts';
import { noFreePorts } from '../../domain/model/ports.ts';
import { type Cluster, isWanted, memberRef, wantedMemberOn } from '../../domain/model/state.ts';
import { list } from '../../runtime/words.ts';
import { keep, unwant } from '../membership/changes.ts';
import { unplaced } from '../membership/place.ts';
import { acted, calledOff, type Intention, msSince, openActs, policyOf } from './acts.ts';
import { fleetBrake } from './brake.ts';
import { findAbsence } from './evidence.ts';
import { AUTOPILOT } from './limits.ts';
import { memberGone, noLongerGone, noSpare, removalNotPossible, spareFailed } from './reasons.ts';
import {
  addSpareMember,
  checkMayReplace,
  checkReplacementLimit,
  findGoneVoters,
  remainingZones,
} from './replace.ts';
import { describeUnusable, isSpareFor, usableSpares } from './spares.ts';

/** Returns the open replacements whose latest act is of this kind, each with its member on the spare. */
const findReplacements = (kind: 'prepare-spare' | 'replace', { cluster, members }: Assessment) =>
  openActs(cluster, kind).flatMap((act) => {
    const joiner = members.find((it) => it.host === act.to && isWanted(it));
    return joiner && act.host ? { act, host: act.host, joiner } : [];
  });
type Replacement = ReturnType<typeof findReplacements>[number];

/** Returns what keeps a spare's member from being added to etcd. */
function findSpareFault(joiner: ObservedMember, assessment: Assessment): Reason | undefined {
  const { cluster, input } = assessment;
  const portless = unplaced(cluster, input).find(({ host }) => host.name === joiner.host);
  const [obstacle] = portless ? [noFreePorts(portless.host)] : startObstacles(joiner, assessment);
  return obstacle && joiner.presence !== 'unheard' ? spareFailed(joiner.host, obstacle.message) : undefined;
}

/** Returns why a replacement no longer has its grounds. */
function findDoubt({ act, host, joiner }: Replacement, assessment: Assessment): Reason | undefined {
  const { cluster, input } = assessment;
  if (!findGoneVoters(assessment).some(({ member }) => member.host === host)) return noLongerGone(host);
  if (!isSpareFor(cluster.name, input.fleet.hosts.get(joiner.host)))
    return spareFailed(joiner.host, 'it is no longer a spare');
  const usable = usableSpares(assessment).map(({ name }) => name);
  return checkMayReplace(host, assessment) ?? fleetBrake(assessment, usable, act.seq)([act]);
}

const isGoalOfAnotherOperation = (wanted: Goal, { act }: Replacement, { open }: Cluster): boolean =>
  open.some(({ id, goals }) => id !== act.operation && goals.some((goal) => sameGoal(goal, wanted)));

/** Ends a replacement. The member on the spare goes, unless a person has asked for one there in the meantime. */
function callOff(
  replacement: Replacement,
  reason: Reason,
  cluster: Cluster,
  failed?: string,
): ClusterEvent[] {
  const { act, host, joiner } = replacement;
  return [
    ...calledOff({ operation: act.operation, reason, host, to: failed }),
    ...(isGoalOfAnotherOperation(untilVoter(joiner.host), replacement, cluster) ? [] : [unwant(joiner)]),
  ];
}

/** Calls off a replacement whose old member has not been touched. */
export const callOffPreparation: Rule = (assessment) => {
  for (const replacement of findReplacements('prepare-spare', assessment)) {
    const { act, host, joiner } = replacement;
    const isLate = msSince(act.at, assessment) > AUTOPILOT.prepareMs;
    const doubt = findDoubt(replacement, assessment);
    const fault = doubt
      ? undefined
      : (findSpareFault(joiner, assessment) ??
        (isLate && !joiner.ready ? spareFailed(joiner.host, 'it has not become ready in time') : undefined));
    const reason = doubt ?? fault ?? (isLate ? removalNotPossible(host) : undefined);
    if (reason) return callOff(replacement, reason, assessment.cluster, fault && joiner.host);
  }
  return [];
};

/**
 * Removes an old member once every voter that is gone has a spare that is ready. The step is opened in the same decision,
 * so that no time passes between the last look at the evidence and the removal.
 */
export const removeReplaced: Rule = (assessment, newId) => {
  const prepared = findReplacements('prepare-spare', assessment).filter(({ joiner }) => joiner.ready);
  const [first] = prepared;
  if (!first || assessment.cluster.step) return [];
  const gone = findGoneVoters(assessment);
  const old = gone.find(({ member }) => member.host === first.host);
  if (!old || !gone.every(({ member }) => prepared.some(({ host }) => host === member.host))) return [];

  const members = assessment.members.map((it) =>
    it === old.member ? { ...it, unwantedSince: 0, ifUnreachable: true as const } : it,
  );
  const next = planStep({ ...assessment, members }, newId);
  const [opened] = next?.kind === 'act' ? next.events : [];
  if (opened?.type !== 'step.opened' || opened.step.action.member !== old.member.incarnation) return [];
  const { operation, host, to } = first.act;
  const reason = memberGone(first.host, old.absence.peers, old.absence.forMs);
  const unwanted = { type: 'membership.unwanted', ...memberRef(old.member), ifUnreachable: true } as const;
  return [acted({ act: 'replace', operation, host, to, reason }), unwanted, opened];
};

/**
 * Keeps an old member that has answered the agent that was to remove it. Only that agent knows that it has no call on
 * its way to etcd, and will send none.
 */
export const callOffRemoval: Rule = (assessment) => {
  const { cluster, members } = assessment;
  const { step } = cluster;
  const old = members.find(({ incarnation }) => incarnation === step?.action.member);
  const progress = members.find(({ incarnation }) => incarnation === step?.executor)?.own?.step;
  if (!step || !old || progress?.id !== step.id || progress.reason?.code !== 'member-answers') return [];
  const replacement = findReplacements('replace', assessment).find(({ host }) => host === old.host);
  // A command that has since asked for the removal, or has named another successor, has the last word.
  const hasSuccessor = wantedMemberOn(cluster, old.host) !== undefined;
  if (!replacement || hasSuccessor || isGoalOfAnotherOperation(untilGone(old), replacement, cluster))
    return [withdrawal(step), unwant(old)];
  return [withdrawal(step), keep(old), ...callOff(replacement, progress.reason, cluster)];
};

/** Ends the operations that still wait for a member that has been replaced, such as an `undrain` of its dead host. */
export const supersedeWaiting: Rule = (assessment, newId) => {
  const { cluster, members, input } = assessment;
  const act = openActs(cluster, 'replace').find(({ host }) => !members.some((it) => it.host === host));
  const replacement = cluster.open.find(({ id }) => id === act?.operation);
  return replacement ? supersede(cluster, replacement, { input, newId }) : [];
};

/** Returns why a spare has failed to join, and for how long that has been so. */
function findFailedJoin({ act, joiner }: Replacement, assessment: Assessment) {
  const forMs = Math.min(
    ...[act.at, assessment.cluster.autopilot.clearedAt].map((at) => msSince(at, assessment)),
  );
  if (joiner.role === 'none') {
    const reason = findSpareFault(joiner, assessment);
    return reason && { reason, forMs };
  }
  const absence = joiner.role === 'learner' && !joiner.drain && findAbsence(joiner, assessment);
  if (!absence) return undefined;
  const reason = spareFailed(joiner.host, `${list(absence.peers)} cannot reach its learner`);
  return { reason, forMs: Math.min(forMs, absence.forMs) };
}

/** A spare that fails before it votes gives way to another. That takes no more spares, so the brake does not apply. */
export const foreseeOtherSpare = (assessment: Assessment): Intention[] =>
  findReplacements('replace', assessment).flatMap((replacement): Intention[] => {
    const { act, host, joiner } = replacement;
    const failure = findFailedJoin(replacement, assessment);
    if (!failure) return [];
    const { cluster, input } = assessment;
    const { reason, forMs } = failure;
    const [spare] = rankHosts(usableSpares(assessment), remainingZones([joiner.host], assessment), input);
    const heldBy = checkMayReplace(joiner.host, assessment) ?? checkReplacementLimit(joiner.host, assessment);
    const intention = { act: 'replace', host: joiner.host, reason } as const;
    if (heldBy || !spare)
      return [
        {
          ...intention,
          heldBy: heldBy ?? noSpare(cluster.name, [joiner.host], 0, describeUnusable(assessment)),
        },
      ];
    const to = spare.name;
    const events = (newId: NewId): ClusterEvent[] => [
      ...calledOff({ operation: act.operation, reason, host, to: joiner.host }),
      unwant(joiner),
      ...addSpareMember({ act: 'replace', host, to, reason }, joiner.witness, assessment, newId),
    ];
    return [{ ...intention, to, waitMs: policyOf(cluster).replaceAfterMs - forMs, events }];
  });
