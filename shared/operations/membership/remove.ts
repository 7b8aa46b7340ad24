import * as z from 'zod';
import { commonFields, Hosts } from '../../contracts/commands.ts';
import type { Goal } from '../../contracts/steps.ts';
import { untilGone } from '../../domain/engine/goals.ts';
import { type Cluster, isWanted, type Member, wantedMemberOn } from '../../domain/model/state.ts';
import { defineOperation } from '../command-definition.ts';
import { isKeepable, keep, notAMember, pastAndPresentMembers, unwant } from './changes.ts';
import { replacementCancelled } from './reasons.ts';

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

export const removeCommand = defineOperation({
  summary: 'Remove members',
  body: z.strictObject({ ...commonFields, hosts: Hosts }),
  duringRestore: 'refused',
  actsOnMembers: true,
  setsHosts: true,
  decide(cluster, { hosts }) {
    // A host that has left already is no error, so that the command can be repeated.
    const unknownHost = hosts.find((host) => pastAndPresentMembers(cluster, host).length === 0);
    if (unknownHost !== undefined) return notAMember(cluster, unknownHost);
    const leaving = cluster.members.filter(({ host }) => hosts.includes(host));
    const staying = cancelledRemovals(cluster, hosts);
    return {
      ok: true,
      events: [...leaving.filter(isWanted).map(unwant), ...staying.map(keep)],
      goals: leaving.map(untilGone),
      warnings: staying.map(({ host }) => replacementCancelled(cluster.name, host)),
    };
  },
});
