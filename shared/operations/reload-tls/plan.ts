// etcd reads its CAs only when it starts, and checks a certificate only when a connection is made. These rules restart
// the members whenever that leaves one behind. They are no rollout: they keep no state, and wait for as long as the
// cluster cannot spare a member, without holding up any other change.

import type { Reason } from '../../contracts/errors.ts';
import { isRunningStage } from '../../contracts/events.ts';
import type { Action } from '../../contracts/steps.ts';
import { guard } from '../../domain/engine/guard.ts';
import { isServing } from '../../domain/engine/rollout/phases.ts';
import { completion, type Rule, type StepRule } from '../../domain/engine/rule.ts';
import type { Assessment, Membership, ObservedMember } from '../../domain/health/assessment.ts';
import { currentMembership } from '../../domain/health/membership.ts';
import { awaitsReload, findReloads } from '../../domain/health/reloads.ts';
import { quorumStatus } from '../../domain/health/verdict.ts';
import { isWanted, memberRef } from '../../domain/model/state.ts';
import { isMidMove } from '../readdress/plan.ts';
import { reloadBehindFailure } from './reasons.ts';

const reloadAction = (member: ObservedMember, { reloads }: Membership): Action => ({
  kind: 'reload-tls',
  ...memberRef(member),
  memberId: member.id ?? '0',
  allowDowntime: reloads.allowDowntime,
  listenWithTls: reloads.listenWithTls && !member.placement?.tls,
});

/** Returns why a member cannot be restarted now. */
function checkReload(member: ObservedMember, membership: Membership): Reason | undefined {
  const { cluster, members, reloads } = membership;
  // Its new files may be what it fails on, and the next member would then fail too.
  const failed = members.find((it) => it !== member && it.role === 'voter' && it.own?.stage === 'failed');
  if (failed && !reloads.allowDowntime) return reloadBehindFailure(cluster, member.host, failed.host);
  const dependable = members.map(
    (it): ObservedMember => (reloads.revokedHosts.includes(it.host) ? { ...it, health: 'down' } : it),
  );
  return guard(reloadAction(member, membership), { ...membership, members: dependable });
}

/**
 * Returns why a member will not be restarted until somebody acts. Doubts that pass within seconds do not count, such as
 * those about a member that has just been restarted.
 */
export function checkLastingObstacle(
  member: ObservedMember,
  assessment: Assessment,
  allowDowntime = false,
): Reason | undefined {
  const membership = currentMembership(assessment);
  const settled = (it: ObservedMember): ObservedMember =>
    it.interrupted || (it.health === 'unknown' && it.presence !== 'silent')
      ? { ...it, health: 'up', interrupted: false }
      : it;
  const members = membership.members.map(settled);
  const reloads = { ...membership.reloads, allowDowntime: allowDowntime || membership.reloads.allowDowntime };
  const target = members.find(({ incarnation }) => incarnation === member.incarnation);
  return target && checkReload(target, { ...membership, members, reloads });
}

/** Returns why the cluster could not spare each of its members in turn, once those that join and leave have done so. */
export function checkCanReloadAll(assessment: Assessment, allowDowntime: boolean): Reason | undefined {
  const members = assessment.members
    .filter(isWanted)
    .map(
      (it): ObservedMember =>
        it.role === 'voter' ? it : { ...it, role: 'voter', health: 'up', own: undefined },
    );
  return members
    .filter(({ health }) => health !== 'down')
    .flatMap((member) => checkLastingObstacle(member, { ...assessment, members }, allowDowntime) ?? [])
    .at(0);
}

/** A member that has been told to switch to TLS comes first, since it does so at any start. The leader is last. */
const rank = (member: ObservedMember, { leader }: Membership): number =>
  member.switchesToTls && !member.placement?.tls ? 0 : 1 + Number(member.id === leader);

export const nextReload: StepRule = (membership) => {
  const { members, reloads, rollout } = membership;
  const begun = members.find(({ incarnation }) => incarnation === reloads.open?.member);
  if (begun?.own && !begun.drain && !['failed', 'blocked'].includes(begun.own.stage))
    return begun.own.process && checkReload(begun, membership) ? undefined : reloads.open;
  // A rollout restarts the members anyway.
  if (rollout || members.some((it) => isMidMove(it) || (it.interrupted && it.own))) return undefined;
  const [member] = members
    .filter(
      ({ incarnation, host }) => reloads.due.includes(incarnation) && !reloads.revokedHosts.includes(host),
    )
    .sort((a, b) => rank(a, membership) - rank(b, membership));
  return member && !checkReload(member, membership) ? reloadAction(member, membership) : undefined;
};

/** Closes the step once its member is back. If the old CAs have expired, there is no quorum until most have had theirs. */
export const confirmReload: Rule = (assessment) => {
  const { step, spec } = assessment.cluster;
  if (!step || !spec.pki || step.action.kind !== 'reload-tls') return [];
  const member = assessment.members.find(({ incarnation }) => incarnation === step.action.member);
  const { own } = member ?? {};
  if (!member || !own?.process || own.step?.id !== step.id || own.step.state !== 'done') return [];
  const answersAlone =
    step.action.allowDowntime && isRunningStage(own.stage) && quorumStatus(assessment).quorum === 'lost';
  return isServing(member) || answersAlone ? [completion(step)] : [];
};

/** Whether a member has yet to be restarted, and will be. */
export const willReload = (
  member: ObservedMember,
  assessment: Assessment,
  allowDowntime = false,
): boolean => {
  const { pki } = assessment.cluster.spec;
  if (findReloads(assessment).open?.member === member.incarnation) return true;
  return (
    pki !== undefined && awaitsReload(member, pki) && !checkLastingObstacle(member, assessment, allowDowntime)
  );
};
