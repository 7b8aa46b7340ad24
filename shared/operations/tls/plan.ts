// Turns TLS on in a running cluster. A member that listens with TLS before etcd has its new URL still dials its peers,
// and so keeps taking part in the quorum.

import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { Rule } from '../../domain/engine/rule.ts';
import type { Assessment } from '../../domain/health/assessment.ts';
import { type Cluster, isWanted, memberRef } from '../../domain/model/state.ts';
import { inProgress } from '../../reasons/members.ts';
import { isMidMove } from '../readdress/plan.ts';
import { concernedMembers, explainTlsLag } from '../reload-tls/progress.ts';
import { tooLateToCancel } from '../rotate-ca/reasons.ts';

/** Records that a member listens with TLS. The step that registers a new peer URL then follows. */
export const recordSecured: Rule = ({ members }) =>
  members
    .filter(
      ({ own, placement, role }) => role === 'voter' && own?.process?.tls && placement && !placement.tls,
    )
    .map((member) => ({ type: 'membership.secured', ...memberRef(member) }));

/** Returns what the switch to TLS waits for before its next phase. */
export function explainTlsSwitch(assessment: Assessment): Reason[] {
  const { pki } = assessment.cluster.spec;
  if (!pki?.tlsSwitch) return [];
  const lagging = concernedMembers(assessment).flatMap(
    (member) => explainTlsLag(member, pki, assessment) ?? [],
  );
  if (pki.tlsSwitch.phase === 'dial' || lagging.length > 0) return lagging;
  return assessment.members
    .filter((member) => isWanted(member) && member.placement && (!member.placement.tls || isMidMove(member)))
    .map(({ host }) => inProgress('step-running', host, `${host} has yet to serve under its https URLs`));
}

export const advanceTlsSwitch: Rule = (assessment) => {
  const phase = assessment.cluster.spec.pki?.tlsSwitch?.phase;
  if (!phase || explainTlsSwitch(assessment).length > 0) return [];
  return [phase === 'dial' ? { type: 'tls.switch-advanced' } : { type: 'tls.switch-ended', outcome: 'done' }];
};

/** Returns the event that calls off the switch to TLS, or why it is too late. */
export function cancelTlsSwitch({ name, spec }: Cluster): ClusterEvent[] | Reason {
  const phase = spec.pki?.tlsSwitch?.phase;
  if (phase === 'listen') return tooLateToCancel(name, 'the members have begun to listen with TLS');
  return phase ? [{ type: 'tls.switch-ended', outcome: 'cancelled' }] : [];
}
