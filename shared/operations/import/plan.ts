// The agents say who runs each member. These rules record that, and choose whose turn it is.

import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { isImporting } from '../../contracts/import.ts';
import { endOperations } from '../../domain/engine/goals.ts';
import { completion, type Rule, type StepRule, wait, withdrawal } from '../../domain/engine/rule.ts';
import type { ObservedMember } from '../../domain/health/assessment.ts';
import { needsReload } from '../../domain/model/pki.ts';
import { currentGeneration, memberRef, takenHosts } from '../../domain/model/state.ts';
import { concernedMembers } from '../reload-tls/progress.ts';
import { hasEffect } from '../steps.ts';
import { takeoverFailed, takeoverWaits } from './reasons.ts';

const isChangingHands = ({ own }: ObservedMember): boolean =>
  own?.custody !== undefined && own.custody !== 'old' && own.custody !== 'agent';

const servesUnderOldSupervisor = ({ own }: ObservedMember): boolean => own?.custody === 'old' && own.quorum;

const findFailure = ({ own }: ObservedMember, task: string | undefined): Reason | undefined =>
  own?.takeoverFailure && own.takeoverFailure.task === task ? own.takeoverFailure.reason : undefined;

/** An agent that has had a step may have begun it, and then stops its etcd as soon as it runs again. */
const mayHaveBegun = ({ own, interruptionWithdrawnAt }: ObservedMember): boolean =>
  interruptionWithdrawnAt !== undefined && (own?.decision.generation ?? -1) < interruptionWithdrawnAt;

const isUnfit = ({ health, presence, stage, own }: ObservedMember): boolean =>
  health !== 'up' || presence !== 'online' || stage === 'released' || Boolean(own?.status?.alarms.length);

/** Chooses the next member to change hands. The leader is last, so that leadership moves only once. */
export const nextTakeoverStep: StepRule = ({ cluster, members, leader, takeover, awaitsSnapshot }) => {
  if (!takeover) return undefined;
  const { phase, task, due, open, allowDowntime } = takeover;
  if (open && due.includes(open.member) && hasEffect(open, 'restarts')) return open;
  const [member] = members
    .filter(({ incarnation }) => due.includes(incarnation))
    .sort((a, b) => Number(a.id === leader) - Number(b.id === leader));
  if (!member) return undefined;
  // A failure ends a takeover, and does not hold up the handing back.
  const hasFailed = phase === 'taking' && members.some((it) => findFailure(it, task));
  if (awaitsSnapshot || hasFailed || members.some((it) => isChangingHands(it) || mayHaveBegun(it)))
    return wait();
  const unfit = phase === 'taking' ? members.filter(isUnfit).map(({ host }) => host) : [];
  if (unfit.length > 0) return wait(takeoverWaits(cluster, member.host, unfit));
  const kind = phase === 'taking' ? 'take-over' : 'hand-back';
  return { kind, ...memberRef(member), memberId: member.id ?? '0', allowDowntime };
};

/** Records that a member has changed hands, once it serves again. */
export const recordCustody: Rule = ({ cluster, members }) => {
  const { spec, step } = cluster;
  if (!isImporting(spec)) return [];
  const taken = takenHosts(cluster);
  // A controller that has missed some reports would otherwise undo what another has just recorded.
  const member = members
    .filter(({ own }) => own && own.decision.generation >= currentGeneration(cluster))
    .find((it) => (taken.includes(it.host) ? servesUnderOldSupervisor(it) : it.own?.custody === 'agent'));
  if (!member) return [];
  const type = taken.includes(member.host) ? 'import.member-returned' : 'import.member-taken';
  return [
    { type, ...memberRef(member) },
    ...(step?.action.member === member.incarnation ? [completion(step)] : []),
  ];
};

/** Ends a takeover once all members are taken, or once one that failed is back; and ends the handing back. */
export const endImport: Rule = ({ cluster, members }) => {
  const { phase, task } = cluster.spec.imported ?? {};
  if (task === undefined || cluster.destroyed) return [];
  const taken = takenHosts(cluster);
  const stopped: ClusterEvent = { type: 'import.ended', outcome: 'stopped' };
  if (phase === 'returning') {
    // A member may have been taken too recently to be in the log, or be on its way back from a takeover that failed by itself.
    const isNotBack = ({ own }: ObservedMember) => own && (own.custody !== 'old' || own.stage === 'stopped');
    const isBusy = cluster.step || members.some((it) => isNotBack(it) || mayHaveBegun(it));
    return taken.length > 0 || isBusy ? [] : [stopped];
  }
  if (members.every(({ host }) => taken.includes(host))) return [{ type: 'import.ended', outcome: 'done' }];
  for (const member of members) {
    const failure = findFailure(member, task);
    const isDown = member.own?.custody === 'old' && member.own.stage === 'failed';
    if (!failure || !(servesUnderOldSupervisor(member) || isDown)) continue;
    const reason = takeoverFailed(cluster.name, failure, member.host, !isDown, taken);
    const withdrawn = cluster.step ? [withdrawal(cluster.step)] : [];
    return [...withdrawn, stopped, ...endOperations(cluster, 'operation.failed', reason, [task])];
  }
  return [];
};

/** Lets the members present Quorate's peer certificates, once every etcd has been started with the CA that signs them. */
export const certifyPeers: Rule = (assessment) => {
  const { spec } = assessment.cluster;
  const { pki } = spec;
  if (!pki?.inheritsPeerCertificates || isImporting(spec)) return [];
  const isReady = concernedMembers(assessment).every(({ own }) => own && !needsReload(pki, own.tls));
  return isReady ? [{ type: 'import.peers-certified' }] : [];
};
