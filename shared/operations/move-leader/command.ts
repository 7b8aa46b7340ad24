import { z } from 'zod';
import { commonFields } from '../../contracts/commands.ts';
import type { Reason } from '../../contracts/errors.ts';
import { refuse } from '../../contracts/errors.ts';
import { Name } from '../../contracts/names.ts';
import { requestStep } from '../../domain/engine/requested-steps.ts';
import { assess } from '../../domain/health/assess.ts';
import type { ObservedMember } from '../../domain/health/assessment.ts';
import { isWanted, memberRef, stepRequests, wantedHosts } from '../../domain/model/state.ts';
import { notFormed } from '../../reasons/clusters.ts';
import { hostDrained } from '../../reasons/hosts.ts';
import { defineOperation } from '../command-definition.ts';
import { unknownMember } from '../membership/reasons.ts';
import { cannotLead } from './reasons.ts';

const MoveLeaderBody = z.strictObject({ ...commonFields, to: Name });

/** Returns why a member must not be made the leader. */
function checkCanLead(cluster: string, member: ObservedMember): Reason | undefined {
  const { host } = member;
  if (member.drain) return hostDrained(host);
  if (member.witness) return cannotLead(cluster, host, 'is a witness, which hands leadership on at once');
  if (member.role !== 'voter') return cannotLead(cluster, host, 'is not a voter yet');
  return member.health === 'up' ? undefined : cannotLead(cluster, host, 'is not known to be up');
}

export const moveLeaderCommand = defineOperation({
  summary: 'Make one voter the leader',
  body: MoveLeaderBody,
  duringRestore: 'refused',
  actsOnMembers: true,
  // The last report may be older than the last election.
  needsFreshReports: true,
  decide(cluster, { to }, { input, newId }) {
    if (!cluster.bootstrap) return refuse(notFormed(cluster.name));
    const { members, leader } = assess(cluster, input);
    const member = members.find((it) => it.host === to && isWanted(it));
    if (!member) return refuse(unknownMember(cluster.name, to, wantedHosts(cluster)));
    const objection = checkCanLead(cluster.name, member);
    if (objection) return refuse(objection);
    // An open move to another member would take leadership away again, so this one has to follow it.
    if (member.id === leader && stepRequests(cluster).length === 0)
      return { ok: true, events: [], goals: [] };
    return requestStep(
      cluster,
      { kind: 'move-leader', ...memberRef(member), memberId: member.id ?? '0' },
      newId,
    );
  },
});
