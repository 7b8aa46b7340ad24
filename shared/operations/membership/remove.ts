import * as z from 'zod';
import { commonFields, Hosts } from '../../contracts/commands.ts';
import type { Refusal } from '../../contracts/errors.ts';
import type { Goal } from '../../contracts/steps.ts';
import type { OperationRequest } from '../../domain/engine/request.ts';
import { type Cluster, isWanted, type Member, wantedMemberOn } from '../../domain/model/state.ts';
import { defineOperation } from '../command-definition.ts';
import { gone, isKeepable, keep, notAMember, pastAndPresentMembers, unwant } from './changes.ts';
import { replacementCancelled } from './reasons.ts';

const RemoveBody = z.strictObject({ ...commonFields, hosts: Hosts });
type RemoveBody = z.output<typeof RemoveBody>;

/**
 * Returns the members that these joining hosts were to replace. Cancelling half a replacement must not shrink the
 * cluster.
 */
function cancelledRemovals(cluster: Cluster, hosts: string[]): Member[] {
  const isCancelled = (goal: Goal) =>
    goal.until === 'voter' &&
    hosts.includes(goal.host) &&
    wantedMemberOn(cluster, goal.host)?.role !== 'voter';
  const goals = cluster.open
    .filter(({ kind, goals }) => kind === 'replace' && goals.some(isCancelled))
    .flatMap((it) => it.goals);
  return cluster.members.filter(
    (member) =>
      isKeepable(member) &&
      !hosts.includes(member.host) &&
      !wantedMemberOn(cluster, member.host) &&
      goals.some((goal) => goal.until === 'gone' && goal.member === member.incarnation),
  );
}

function remove(cluster: Cluster, { hosts }: RemoveBody): OperationRequest | Refusal {
  // A host that has left already is no error, so that the command can be repeated.
  const unknownHost = hosts.find((host) => pastAndPresentMembers(cluster, host).length === 0);
  if (unknownHost !== undefined) return notAMember(cluster, unknownHost);
  const leaving = cluster.members.filter(({ host }) => hosts.includes(host));
  const staying = cancelledRemovals(cluster, hosts);
  return {
    ok: true,
    events: [...leaving.filter(isWanted).map(unwant), ...staying.map(keep)],
    goals: leaving.map(gone),
    warnings: staying.map(({ host }) => replacementCancelled(cluster.name, host)),
  };
}

export const removeCommand = defineOperation({
  summary: 'Remove members',
  body: RemoveBody,
  duringRestore: 'refused',
  actsOnMembers: true,
  setsHosts: true,
  decide: remove,
});
