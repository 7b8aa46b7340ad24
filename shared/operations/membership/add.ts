import * as z from 'zod';
import { commonFields, joiningFields, witnessesAreHosts } from '../../contracts/commands.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { untilGone, untilVoter } from '../../domain/engine/goals.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { assess } from '../../domain/health/assess.ts';
import { findDrift } from '../../domain/health/drift.ts';
import { type Cluster, isWanted, memberRef, wantedMemberOn } from '../../domain/model/state.ts';
import { defineOperation } from '../command-definition.ts';
import { addMembers, isKeepable, keep, unwant } from './changes.ts';
import { witnessDiffers } from './reasons.ts';

const AddBody = z.strictObject({ ...commonFields, ...joiningFields }).superRefine(witnessesAreHosts);
type AddBody = z.output<typeof AddBody>;

export function add(
  cluster: Cluster,
  body: Pick<AddBody, 'hosts' | 'witnesses' | 'awaitHosts'>,
  context: DecisionContext,
): OperationRequest | Refusal {
  // A member that is missing from etcd's member list must not get the answer that there is nothing to do.
  const drift = findDrift(assess(cluster, context.input)).find(
    ({ code, host = '' }) => code === 'drift-missing-member' && body.hosts.includes(host),
  );
  if (drift) return refuse(drift);
  const kept: ClusterEvent[] = [];
  const fresh: string[] = [];
  for (const host of body.hosts) {
    const witness = body.witnesses.includes(host);
    const member = wantedMemberOn(cluster, host);
    if (member && member.witness !== witness)
      return refuse(witnessDiffers(cluster.name, host, member.witness));
    if (member) continue;
    const leaving = cluster.members.find(
      (it) => it.host === host && it.witness === witness && isKeepable(it),
    );
    if (leaving) kept.push(keep(leaving));
    else fresh.push(host);
  }
  const occupied = cluster.members.map(({ host }) => host);
  const added = addMembers({ ...body, hosts: fresh }, cluster.spec, context, occupied);
  if (!added.ok) return added;
  const joining = body.hosts.filter((host) => !wantedMemberOn(cluster, host)?.hasVoted);
  return {
    ok: true,
    events: [...kept, ...added.events],
    goals: joining.map(untilVoter),
  };
}

export const addCommand = defineOperation({
  summary: 'Add members',
  body: AddBody,
  duringRestore: 'refused',
  actsOnMembers: true,
  setsHosts: true,
  newHosts: ({ hosts }) => hosts,
  decide: (cluster, body, context) => add(cluster, body, context),
});

/** Sets the whole wanted membership in one decision, so that the planner can order all its steps safely. */
function setMembers(cluster: Cluster, body: AddBody, context: DecisionContext): OperationRequest | Refusal {
  const isWitness = (host: string) => wantedMemberOn(cluster, host)?.witness ?? body.witnesses.includes(host);
  const joining = add(cluster, { ...body, witnesses: body.hosts.filter(isWitness) }, context);
  if (!joining.ok) return joining;
  const changes = cluster.members.filter(isWanted).flatMap((member): ClusterEvent[] => {
    if (!body.hosts.includes(member.host)) return [unwant(member)];
    const witness = body.witnesses.includes(member.host);
    return witness === member.witness ? [] : [{ type: 'membership.marked', ...memberRef(member), witness }];
  });
  const leaving = cluster.members.filter(({ host }) => !body.hosts.includes(host));
  return {
    ok: true,
    events: [...changes, ...joining.events],
    goals: [...leaving.map(untilGone), ...joining.goals],
  };
}

export const membersCommand = defineOperation({
  ...addCommand,
  summary: 'Set the whole wanted membership in one decision',
  // The generated schemas name each body object once, so this command needs its own.
  body: z.strictObject(AddBody.shape).superRefine(witnessesAreHosts),
  decide: setMembers,
});
