import { memberClientUrl, memberPeerUrl } from '../../contracts/address.ts';
import type { MemberView } from '../../contracts/views.ts';
import { withHold } from '../access/holds.ts';
import type { Assessment, ObservedMember } from '../health/assessment.ts';
import { explainMember, memberFault } from '../health/explain.ts';
import { explainImpairment } from '../health/impairment.ts';
import { latestOfMember } from '../model/issued.ts';
import { isWanted, type Member } from '../model/state.ts';

/** The view of a member from the log alone. */
export function loggedView(member: Member): Omit<MemberView, 'health'> {
  const { host, id = null, stage, role, witness, placement, version = null } = member;
  return {
    host,
    id,
    stage,
    role,
    witness,
    leaving: !isWanted(member),
    drained: member.drain !== undefined,
    clientUrl: placement ? memberClientUrl(placement) : null,
    peerUrl: placement ? memberPeerUrl(placement) : null,
    version,
    certificateExpiresAt: member.certificateExpiresAt ?? null,
    history: member.history.map(({ id: _, ...milestone }) => milestone),
  };
}

export function memberView(member: ObservedMember, assessment: Assessment): MemberView {
  // No event records that a block has cleared. The next event is `started`, which may take a while.
  const cleared = member.stage === 'blocked' && !memberFault(member);
  const stage = cleared ? 'accepted' : member.stage;
  const reason = explainMember(member, assessment) ?? explainImpairment(member, assessment);
  return {
    ...loggedView(member),
    stage: member.stranded ? 'blocked' : stage,
    health: member.health,
    certificateSerials:
      assessment.cluster.spec.pki &&
      latestOfMember(assessment.cluster, member.incarnation).map(({ serial }) => serial),
    reason: reason && withHold(reason, assessment.input.fleet),
  };
}
