import { type Health, isRunningStage } from '../../contracts/events.ts';
import { isImporting } from '../../contracts/import.ts';
import { hasEffect } from '../../operations/steps.ts';
import { are, count, list } from '../../runtime/words.ts';
import { isWanted, quorumSize } from '../model/state.ts';
import { countedVoters } from './assess.ts';
import type { Assessment, ObservedMember } from './assessment.ts';
import { findLag, findSlowDisk, findThrottling } from './causes.ts';
import { findDrift } from './drift.ts';
import { isClosedToOwnAgent, observedFault } from './evidence.ts';
import { findClientFailures, findCrashLoop } from './impairment.ts';
import { findMismatches } from './integrity.ts';

/** Quorate promotes no learner before the cluster's import is finished, and so does not wait for one. */
export const staysLearner = ({ role }: ObservedMember, { cluster }: Assessment): boolean =>
  role === 'learner' && isImporting(cluster.spec);

interface Verdict {
  health: Health;
  available: boolean | null;
  failureTolerance: number | null;
  /** The verdict in one sentence. */
  summary: string;
}

/** Whether a member's etcd is on its way to serving, and nothing is known to be wrong with it. */
export function isStarting({ own, because }: ObservedMember): boolean {
  if (!own || observedFault(own)) return false;
  if (own.stage === 'accepted' || own.stage === 'stopped') return true;
  return own.stage !== 'voter' && !own.quorum && (because === undefined || because === 'cut-off');
}

/** Whether a rollout step accounts for a member's state, so that nothing else is wrong with it. */
export function isInRolloutStep(member: ObservedMember, { cluster: { step } }: Assessment): boolean {
  const { interrupted, health, because, own, incarnation } = member;
  if (!interrupted || health === 'up') return interrupted;
  if (!own || own.reason) return false;
  if (hasEffect(step?.action, 'restarts') && step?.action.member === incarnation) return true;
  // An etcd that is being defragmented serves no read, but it runs and answers on its peer port.
  return (because === undefined || because === 'cut-off') && !own.step?.reason;
}

/** Says in a word or two what is wrong with a member. */
function describeTrouble(member: ObservedMember, assessment: Assessment): string | undefined {
  const { cluster, members, observations } = assessment;
  const onHost = members.filter(({ host }) => host === member.host);
  if (!isWanted(member)) return onHost.some(isWanted) ? 'being rebuilt' : 'leaving';
  // The host's old member is described for both.
  if (member.role === 'none' && onHost.length > 1) return undefined;
  if (cluster.successor?.survivor === member.incarnation) return 'stopped for a recovery';
  if (member.drain) return 'drained';
  if (member.own?.deletedFiles) return 'running on deleted files';
  if (isInRolloutStep(member, assessment)) return 'taking its turn';
  if (member.stranded || member.own?.stage === 'blocked') return 'blocked';
  const { health, because, own, role } = member;
  if (role === 'none') return 'not yet started';
  // A quorum may depend on a founder whose start has not been reported yet.
  const mayVote = health === 'unknown' && observations.some(({ observation }) => observation.quorum);
  const hasStarted = member.hasStarted || (own !== undefined && isRunningStage(own.stage));
  if (!hasStarted && health !== 'up' && !mayVote) return 'not yet started';
  if (staysLearner(member, assessment) && health === 'up') return undefined;
  if (role === 'learner' && (health === 'up' || because === 'cut-off')) return 'catching up';
  if (findCrashLoop(member)) return 'dying repeatedly';
  if (findClientFailures(member, assessment).length > 0) return 'closed to new clients';
  if (health === 'up') return undefined;
  if (isStarting(member)) return 'starting';
  if (because === 'cut-off' && findSlowDisk(member)) return 'held up by a slow or hung disk';
  if (health === 'down' && findThrottling(member)) return 'short of CPU';
  if (health === 'down') return findLag(member, assessment) ? 'behind' : 'down';
  return own ? 'catching up' : 'not heard of';
}

function describeTroubles(assessment: Assessment): string[] {
  const hostsBy = new Map<string, string[]>();
  const differing = findMismatches(assessment).map(({ member }) => member);
  for (const member of assessment.members) {
    const trouble = differing.includes(member)
      ? 'holding different data'
      : describeTrouble(member, assessment);
    if (trouble) hostsBy.set(trouble, [...(hostsBy.get(trouble) ?? []), member.host]);
  }
  const drift = assessment.halt
    ? 'the event log does not account for its membership'
    : 'its membership was changed outside Quorate';
  return [
    ...[...hostsBy].map(([trouble, hosts]) => are(hosts, trouble)),
    ...(findDrift(assessment).length > 0 ? [drift] : []),
  ];
}

const alarmKinds = ({ observations }: Assessment): string[] => [
  ...new Set(
    observations.flatMap(({ observation }) => observation.status?.alarms.map(({ kind }) => kind) ?? []),
  ),
];

export const isFull = (assessment: Assessment): boolean => alarmKinds(assessment).includes('NOSPACE');

/**
 * Whether a member has voted and no longer does. A founder's `voter` event can arrive before the other founders' starts
 * are known, and before its own agent's report, and that is no loss.
 */
const hasLostItsVote = ({ hasVoted, stage, own }: ObservedMember): boolean =>
  hasVoted && !(stage === 'voter' && own?.process && (own.quorum || own.stage !== 'voter'));

/** Returns the voters, and whether they hold a quorum. Under an alarm they can hold one and still refuse writes. */
export function quorumStatus(assessment: Assessment) {
  const { ours, foreign } = countedVoters(assessment);
  // A voter without a quorum counts as up only if the quorum that the others still report is already gone.
  const lapsed = ours.some(({ health, own }) => health === 'up' && own?.quorum === false);
  const left =
    ours.filter(({ health, own }) => health !== 'down' && !(lapsed && own)).length +
    foreign.filter(({ health }) => health !== 'down').length;
  const proven = !lapsed && ours.some(({ health, own }) => health === 'up' && own?.quorum);
  const quorum: 'held' | 'lost' | 'unknown' =
    left < quorumSize(ours.length + foreign.length) ? 'lost' : proven ? 'held' : 'unknown';
  return { ours, foreign, quorum };
}

/** Computes a cluster's health. Views, gates, `check` and the log all use this one definition. */
export function clusterVerdict(assessment: Assessment): Verdict {
  const { cluster, members, observations } = assessment;
  const { ours, foreign, quorum } = quorumStatus(assessment);
  const voters = ours.length + foreign.length;
  const majority = quorumSize(voters);
  const served = quorum === 'held';
  const wrong = describeTroubles(assessment);
  const because = wrong.length > 0 ? `: ${wrong.join('; ')}` : '';
  const notServing = (health: Health, summary: string): Verdict => ({
    health,
    available: health === 'unknown' ? null : false,
    failureTolerance: health === 'unknown' ? null : 0,
    summary: `${cluster.name} ${summary}.`,
  });

  if (cluster.released) return notServing('unknown', 'is being released, and is no longer watched');
  if (cluster.destroyed) return notServing('unavailable', 'is being destroyed');
  if (!served && cluster.health === 'forming' && !members.some(hasLostItsVote)) {
    return notServing('forming', `is forming${because}`);
  }
  if (observations.length === 0) {
    return notServing(
      'unknown',
      `is in an unknown state: no agent of ${list(members.map(({ host }) => host))} reports`,
    );
  }
  if (quorum === 'lost') {
    return notServing(
      'unavailable',
      `is unavailable, with no quorum (it needs ${majority} of ${count(voters, 'voter')})${because}`,
    );
  }
  if (!served && ours.every(({ id, own }) => own && isClosedToOwnAgent(id, own)))
    return notServing('unavailable', `is unavailable${because}`);
  if (!served)
    return notServing('unknown', 'is in an unknown state: no agent that reports has a member with a quorum');
  if (isFull(assessment)) {
    return notServing(
      'unavailable',
      'is unavailable: etcd is out of space (NOSPACE alarm) and refuses writes',
    );
  }

  if (alarmKinds(assessment).includes('CORRUPT')) {
    return notServing('unavailable', 'is unavailable: etcd has raised a CORRUPT alarm and refuses writes');
  }

  const dependable = [
    ...ours.filter(
      (member) => isWanted(member) && !member.drain && !member.interrupted && !findCrashLoop(member),
    ),
    ...foreign,
  ];
  const failureTolerance = Math.max(0, dependable.filter(({ health }) => health === 'up').length - majority);
  const tolerance =
    failureTolerance === 0 ? 'cannot lose a voter' : `can lose ${count(failureTolerance, 'voter')}`;
  return {
    health: wrong.length > 0 ? 'degraded' : 'healthy',
    available: true,
    failureTolerance,
    summary:
      wrong.length > 0
        ? `${cluster.name} is degraded${because}. It serves writes and ${tolerance}.`
        : `${cluster.name} is healthy: it has ${count(voters, 'voter')} and ${tolerance}.`,
  };
}

/** Whether etcd's membership is the wanted one and no operation is open. */
export function isSettled(assessment: Assessment): boolean {
  const { cluster, members, halt } = assessment;
  return (
    !cluster.destroyed &&
    !halt &&
    cluster.open.length === 0 &&
    cluster.step === undefined &&
    members.every(
      (member) => isWanted(member) && (member.role === 'voter' || staysLearner(member, assessment)),
    ) &&
    findDrift(assessment).length === 0
  );
}
