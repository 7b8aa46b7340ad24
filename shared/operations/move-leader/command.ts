import * as z from 'zod';
import { commonFields } from '../../contracts/commands.ts';
import { type Reason, refuse } from '../../contracts/errors.ts';
import { Name } from '../../contracts/names.ts';
import { checkCapabilities } from '../../domain/engine/capabilities.ts';
import { requestStep } from '../../domain/engine/requested-steps.ts';
import { assess } from '../../domain/health/assess.ts';
import type { ObservedMember } from '../../domain/health/assessment.ts';
import type { PlannerInput } from '../../domain/model/planner-input.ts';
import { isWanted, memberRef, stepRequests } from '../../domain/model/state.ts';
import { notFormed } from '../../reasons/clusters.ts';
import { hostDrained } from '../../reasons/hosts.ts';
import { defineOperation } from '../command-definition.ts';
import { notAMember } from '../membership/changes.ts';
import { cannotLead, witnessCannotLead } from './reasons.ts';

const MoveLeaderBody = z.strictObject({ ...commonFields, to: Name });

/** Returns why a member must not be made the leader. */
function checkCanLead(cluster: string, member: ObservedMember): Reason | undefined {
  const { host } = member;
  if (member.drain) return hostDrained(host);
  if (member.witness) return witnessCannotLead(cluster, host);
  if (member.role !== 'voter') return cannotLead(cluster, host, 'is not a voter yet');
  return member.health === 'up' ? undefined : cannotLead(cluster, host, 'is not known to be up');
}

/** The agent of any voter can make the move, so one that is new enough will do. */
function checkExecutors(members: ObservedMember[], input: PlannerInput): Reason | undefined {
  const hosts = members.filter(({ role, own }) => role === 'voter' && own).map(({ host }) => host);
  const check = (some: string[]) => checkCapabilities('move-leader', some, input);
  return hosts.every((host) => check([host])) ? check(hosts) : undefined;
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
    if (!member) return notAMember(cluster, to);
    const objection = checkCanLead(cluster.name, member) ?? checkExecutors(members, input);
    if (objection) return refuse(objection);
    // An open move to another member has to be superseded, or it would take leadership away.
    if (member.id === leader && stepRequests(cluster).length === 0)
      return { ok: true, events: [], goals: [] };
    return requestStep(
      cluster,
      { kind: 'move-leader', ...memberRef(member), memberId: member.id ?? '0' },
      newId,
    );
  },
});
