import type { AutomaticAct } from '../../contracts/autopilot.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { backendQuotaBytes } from '../../contracts/settings.ts';
import { stopRollout } from '../../domain/engine/rollout/advance.ts';
import { isChanging, isServing } from '../../domain/engine/rollout/phases.ts';
import { checkRolloutMembers, startRollout } from '../../domain/engine/rollout/start.ts';
import type { NewId, Rule } from '../../domain/engine/rule.ts';
import type { Assessment, ObservedMember } from '../../domain/health/assessment.ts';
import { findSlowDisk } from '../../domain/health/causes.ts';
import { findMismatches } from '../../domain/health/integrity.ts';
import { clusterVerdict, isFull, isInRolloutStep, isSettled } from '../../domain/health/verdict.ts';
import { type LoggedAct, pickTuning } from '../../domain/model/state.ts';
import {
  acted,
  backoffMs,
  calledOff,
  checkMayAct,
  type Intention,
  msSince,
  openActs,
  policyOf,
  recentActs,
} from './acts.ts';
import { AUTOPILOT } from './limits.ts';
import {
  defragOff,
  noRoomToGain,
  outOfSpace,
  tookTooLong,
  tooSmallToDefrag,
  waitsFor,
  worthDefragmenting,
} from './reasons.ts';

const databases = ({ members }: Assessment) =>
  members.flatMap(({ host, own }) => {
    if (!own?.status) return [];
    const { dbBytes, dbBytesInUse = dbBytes, revision = 0 } = own.status;
    return { host, dbBytes, dbBytesInUse, revision };
  });

const isFit = (member: ObservedMember): boolean =>
  member.health === 'up' && member.presence === 'online' && !member.drain && !isChanging(member);

/** Returns why a cluster cannot spare each of its members in turn. */
function checkMayDefrag(assessment: Assessment): Reason | undefined {
  const { cluster, members } = assessment;
  const { name } = cluster;
  if (!policyOf(cluster).autoDefrag) return defragOff(name);
  const objection = checkMayAct(assessment) ?? checkRolloutMembers(assessment);
  if (objection) return objection;
  if (members.length < 3) return tooSmallToDefrag(name);
  const unfit = members.find((it) => !isFit(it) || !isServing(it) || it.interrupted || findSlowDisk(it));
  if (unfit) return waitsFor(name, `${unfit.host} is in good order`);
  const isSound = isFull(assessment) || clusterVerdict(assessment).health === 'healthy';
  if (!isSound || findMismatches(assessment).length > 0) return waitsFor(name, 'it is healthy');
  return isSettled(assessment) ? undefined : waitsFor(name, 'its open operations have ended');
}

function intendDefrag(
  act: Pick<AutomaticAct, 'act' | 'reason' | 'revision'>,
  firstGapMs: number,
  assessment: Assessment,
): Intention {
  const { reason } = act;
  const heldBy = checkMayDefrag(assessment);
  if (heldBy) return { act: act.act, reason, heldBy };
  const events = (newId: NewId): ClusterEvent[] => {
    const tuning = pickTuning(assessment.cluster.spec);
    const terms = {
      tuning,
      compact: act.revision !== undefined,
      allowDowntime: false,
      automatic: true,
    } as const;
    const started = startRollout({ kind: 'defrag', ...terms }, assessment, { newId });
    if (!started.ok) return [];
    const operation = newId();
    return [
      acted({ ...act, operation }),
      { type: 'operation.opened', operation, kind: 'defrag', goals: started.goals, cause: reason },
      ...started.events,
    ];
  };
  return {
    act: act.act,
    reason,
    events,
    waitMs: backoffMs(firstGapMs, assessment, (it) => it.act === act.act),
  };
}

/**
 * Deleted and overwritten keys take up room until the history is compacted. Quorate does that every hour, and only
 * brings it forward here. A cluster with compaction settings of its own keeps its history.
 */
function intendToClearAlarm(assessment: Assessment): Intention {
  const { name, spec } = assessment.cluster;
  const quota = backendQuotaBytes(spec.settings);
  const sizes = databases(assessment);
  const inUse = Math.max(...sizes.map(({ dbBytesInUse }) => dbBytesInUse));
  const revision = Math.max(...sizes.map((it) => it.revision));
  const fits = inUse < quota * AUTOPILOT.fittingShare;
  const mayCompact = !Object.keys(spec.settings).some((flag) => flag.startsWith('auto-compaction-'));
  const isCompacted = recentActs(assessment, (it) => it.revision === revision).length > 0;
  const compacts = !fits && mayCompact && !isCompacted;
  const act = { act: 'clear-nospace', reason: outOfSpace(name, inUse, quota, compacts) } as const;
  if (!fits && !compacts) return { ...act, heldBy: noRoomToGain(name, mayCompact) };
  const { clearNoSpace } = AUTOPILOT.firstGapMs;
  return intendDefrag({ ...act, revision: fits ? undefined : revision }, clearNoSpace, assessment);
}

export function foreseeDefrag(assessment: Assessment): Intention[] {
  if (assessment.cluster.rollout?.kind === 'defrag') return [];
  if (isFull(assessment)) return [intendToClearAlarm(assessment)];
  const { dbBytes, unusedShare } = AUTOPILOT.worthDefrag;
  const worth = databases(assessment).find(
    (it) => it.dbBytes > dbBytes && 1 - it.dbBytesInUse / it.dbBytes >= unusedShare,
  );
  if (!worth) return [];
  const reason = worthDefragmenting(worth.host, worth.dbBytes, worth.dbBytesInUse);
  return [intendDefrag({ act: 'defrag', reason }, AUTOPILOT.firstGapMs.defrag, assessment)];
}

/** Returns why an automatic defrag must not go on. Unlike a person's, it does not wait for things to improve. */
function findGroundsToStop({ at }: LoggedAct, assessment: Assessment): Reason | undefined {
  const { cluster, members } = assessment;
  const { name } = cluster;
  if (!policyOf(cluster).autoDefrag) return defragOff(name);
  const lackOfRoom = members
    .map(({ own }) => own?.step?.reason)
    .find((it) => it?.code === 'no-room-to-defrag');
  if (lackOfRoom) return lackOfRoom;
  const unfit = members.find(
    (it) => it.presence !== 'unheard' && !isFit(it) && (it.drain || !isInRolloutStep(it, assessment)),
  );
  if (unfit) return waitsFor(name, `${unfit.host} is in good order`);
  return msSince(at, assessment) > AUTOPILOT.longestDefragMs ? tookTooLong(name, 'defrag') : undefined;
}

export const callOffDefrag: Rule = (assessment, newId) => {
  const [act] = assessment.cluster.rollout?.automatic
    ? openActs(assessment.cluster, 'defrag', 'clear-nospace')
    : [];
  const reason = act && findGroundsToStop(act, assessment);
  return reason
    ? [...calledOff({ operation: act.operation, reason }), ...stopRollout(assessment, newId)]
    : [];
};
