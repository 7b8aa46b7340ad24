import * as z from 'zod';
import { commonFields, joiningFields, witnessesAreHosts } from '../../contracts/commands.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { assess } from '../../domain/health/assess.ts';
import { findDrift } from '../../domain/health/drift.ts';
import { type Cluster, wantedMemberOn } from '../../domain/model/state.ts';
import { defineOperation } from '../command-definition.ts';
import { isKeepable, keep } from './changes.ts';
import { addMembers } from './new-members.ts';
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
  const added = addMembers(
    { ...body, hosts: fresh },
    cluster.spec,
    context,
    cluster.members.map(({ host }) => host),
  );
  if (!added.ok) return added;
  const joining = body.hosts.filter((host) => !wantedMemberOn(cluster, host)?.hasVoted);
  return {
    ok: true,
    events: [...kept, ...added.events],
    goals: joining.map((host) => ({ until: 'voter', host })),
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
