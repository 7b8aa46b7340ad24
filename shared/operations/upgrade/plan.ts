import type { ClusterEvent } from '../../contracts/events.ts';
import { launchResult } from '../../domain/engine/rollout/phases.ts';
import { completion, type Rule, type StepRule } from '../../domain/engine/rule.ts';
import type { Assessment, ObservedMember } from '../../domain/health/assessment.ts';
import { offeredVersions } from '../../domain/model/planner-input.ts';
import { memberRef } from '../../domain/model/state.ts';
import { compareVersions } from '../../etcd/releases.ts';
import { minorVersion } from '../../etcd/version.ts';
import { joiningMembers } from '../membership/join.ts';

/**
 * While a downgrade is enabled, etcd holds the cluster on the older minor version, which blocks any upgrade. etcd ends
 * a downgrade by itself only when every member runs the older version. This rule cancels one whose rollout was
 * cancelled, or that came in with a snapshot. It also cancels one when a member has to join, which etcd does not allow
 * during a downgrade. The next rollout step enables it again if needed.
 */
export const cancelDowngrade: StepRule = (membership) => {
  const { members, rollout, downgradeSeenBy } = membership;
  const member = members.find(({ incarnation }) => incarnation === downgradeSeenBy);
  const isWanted = rollout?.kind === 'downgrade' && joiningMembers(membership).length === 0;
  return !isWanted && member?.id !== undefined
    ? { kind: 'cancel-downgrade', ...memberRef(member), memberId: member.id }
    : undefined;
};

export const confirmDowngradeCancelled: Rule = ({ cluster: { step }, members }) =>
  step?.action.kind === 'cancel-downgrade' &&
  members.some(({ own }) => own?.step?.id === step.id && own.step.state === 'done')
    ? [completion(step)]
    : [];

/** Returns the release of the next minor version that a member has run, or else the newest that its host has. */
function findNewerVersion(
  { host, version }: ObservedMember,
  refused: string,
  { input }: Assessment,
): string | undefined {
  const offered = offeredVersions(host, input)?.toSorted(compareVersions) ?? [];
  return [...offered, version ?? refused].findLast((it) => minorVersion(it) === minorVersion(refused) + 1);
}

/**
 * Puts a reverted member on the newer etcd again if the older one has refused its data. That can happen because the
 * leader raises the cluster's version some seconds after the last member's peer port answers on the newer etcd, and no
 * stage shows this.
 */
export const returnToNewer: Rule = (assessment, newId) =>
  assessment.members.flatMap((member): ClusterEvent[] => {
    const { launch, fallback, host, incarnation } = member;
    if (fallback || !launch?.etcdVersion || launchResult(member)?.failure?.code !== 'data-too-new') return [];
    const etcdVersion = findNewerVersion(member, launch.etcdVersion, assessment);
    if (etcdVersion === undefined) return [];
    const failure = assessment.cluster.rollout?.failure;
    const reason = failure?.member === incarnation ? failure.reason : undefined;
    const sequel = `. etcd ${launch.etcdVersion} then refused its data, since the cluster's version has been raised, so ${host} stays on ${etcdVersion}`;
    return [
      {
        type: 'rollout.reverted',
        ...memberRef(member),
        launch: { ...launch, id: newId(), etcdVersion },
        reason: reason && { ...reason, message: `${reason.message}${sequel}` },
      },
    ];
  });
