import { isRunningStage } from '../../contracts/events.ts';
import { settingsText } from '../../contracts/settings.ts';
import type { Action } from '../../contracts/steps.ts';
import {
  eachMember,
  interruptionFields,
  isServing,
  launchResult,
  type RolloutDefinition,
} from '../../domain/engine/rollout/phases.ts';
import type { Assessment, ObservedMember } from '../../domain/health/assessment.ts';
import { quorumStatus } from '../../domain/health/verdict.ts';
import { assignedVersion, type RolloutState, sameSettings } from '../../domain/model/state.ts';

export function restartAction(member: ObservedMember, rollout: RolloutState): Action {
  const { id, tuning, version } = rollout;
  const etcdVersion = version ?? member.launch?.etcdVersion ?? assignedVersion(member, tuning.etcdVersion);
  return { kind: 'restart', ...interruptionFields(member, rollout), launch: { ...tuning, id, etcdVersion } };
}

/** Whether a member runs on its new launch, and has done so for long enough to rule out a crash loop. */
export function hasRestarted(member: ObservedMember, assessment: Assessment): boolean {
  if (!member.fallback || !launchResult(member)?.stable) return false;
  // A setting that keeps every member down can be fixed only if the first member need not wait for a quorum.
  const answers = member.own !== undefined && isRunningStage(member.own.stage);
  return isServing(member) || (answers && quorumStatus(assessment).quorum === 'lost');
}

/** A member that serves again on unchanged settings need not prove that it stays up. */
function servesUnchanged(member: ObservedMember): boolean {
  const { launch, fallback } = member;
  if (!launch || !fallback || !launchResult(member)) return false;
  return isServing(member) && sameSettings(launch, fallback);
}

export const restartRollout: RolloutDefinition = {
  describe({ tuning }) {
    const metrics = tuning.metricsPort ? `, and metrics on port ${tuning.metricsPort}` : '';
    return `restart with ${settingsText(tuning.settings) || 'the default settings'}${metrics}`;
  },
  phases: [eachMember(restartAction)],
  memberStep: restartAction,
  isMemberDone: (member, _, assessment) => servesUnchanged(member) || hasRestarted(member, assessment),
};
