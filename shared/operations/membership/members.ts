import * as z from 'zod';
import { commonFields, joiningFields, witnessesAreHosts } from '../../contracts/commands.ts';
import type { Refusal } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { type Cluster, isWanted, memberRef, wantedMemberOn } from '../../domain/model/state.ts';
import { defineOperation } from '../command-definition.ts';
import { add } from './add.ts';

const MembersBody = z.strictObject({ ...commonFields, ...joiningFields }).superRefine(witnessesAreHosts);
type MembersBody = z.output<typeof MembersBody>;

/** Sets the whole wanted membership in one decision, so that the planner can order all its steps safely. */
function setMembers(
  cluster: Cluster,
  body: MembersBody,
  context: DecisionContext,
): OperationRequest | Refusal {
  const isWitness = (host: string) => wantedMemberOn(cluster, host)?.witness ?? body.witnesses.includes(host);
  const joining = add(cluster, { ...body, witnesses: body.hosts.filter(isWitness) }, context);
  if (!joining.ok) return joining;
  const changes = cluster.members.filter(isWanted).flatMap((member): ClusterEvent[] => {
    if (!body.hosts.includes(member.host)) return [{ type: 'membership.unwanted', ...memberRef(member) }];
    const witness = body.witnesses.includes(member.host);
    return witness === member.witness ? [] : [{ type: 'membership.marked', ...memberRef(member), witness }];
  });
  const leaving = cluster.members.filter(({ host }) => !body.hosts.includes(host));
  return {
    ok: true,
    events: [...changes, ...joining.events],
    goals: [...leaving.map((member) => ({ until: 'gone' as const, ...memberRef(member) })), ...joining.goals],
  };
}

export const membersCommand = defineOperation({
  summary: 'Set the whole wanted membership in one decision',
  body: MembersBody,
  duringRestore: 'refused',
  actsOnMembers: true,
  setsHosts: true,
  newHosts: ({ hosts }) => hosts,
  decide: setMembers,
});
