import * as z from 'zod';
import { AwaitHosts, commonFields } from '../../contracts/commands.ts';
import { type Refusal, refuse } from '../../contracts/errors.ts';
import { Name } from '../../contracts/names.ts';
import type { Goal } from '../../contracts/steps.ts';
import { untilGone, untilVoter } from '../../domain/engine/goals.ts';
import type { DecisionContext, OperationRequest } from '../../domain/engine/request.ts';
import { type Cluster, isWanted, type Member, wantedMemberOn } from '../../domain/model/state.ts';
import { onlyVoter } from '../../reasons/membership.ts';
import { defineOperation } from '../command-definition.ts';
import { add } from './add.ts';
import { addMembers, notAMember, pastAndPresentMembers, unwant } from './changes.ts';
import { newHostIsVoter, newHostReplacesAnother, oldHostHasLeft } from './reasons.ts';

const ReplaceBody = z.strictObject({ ...commonFields, old: Name, new: Name, awaitHosts: AwaitHosts });
type ReplaceBody = z.output<typeof ReplaceBody>;

function rebuild(cluster: Cluster, member: Member, context: DecisionContext): OperationRequest | Refusal {
  const { host } = member;
  const onHost = cluster.members.filter((it) => it.host === host);
  const goals: Goal[] = [...onHost.filter((it) => !isWanted(it)).map(untilGone), untilVoter(host)];
  // A member that was never added is as fresh as a rebuild would make it, unless its agent has retired it.
  if (member.role === 'none' && isWanted(member) && member.reason?.code !== 'member-retired')
    return { ok: true, events: [], goals };
  if (member.role === 'voter' && cluster.members.filter(({ role }) => role === 'voter').length === 1)
    return refuse(onlyVoter(cluster.name, host));
  const added = addMembers(
    { hosts: [host], witnesses: member.witness ? [host] : [], awaitHosts: false },
    cluster.spec,
    context,
    [host],
  );
  if (!added.ok) return added;
  return isWanted(member)
    ? { ok: true, events: [unwant(member), ...added.events], goals: [untilGone(member), ...goals] }
    : { ...added, goals };
}

function replace(cluster: Cluster, body: ReplaceBody, context: DecisionContext): OperationRequest | Refusal {
  const listed = cluster.members.find(({ host }) => host === body.old);
  const old = wantedMemberOn(cluster, body.old) ?? listed ?? pastAndPresentMembers(cluster, body.old).at(-1);
  if (!old) return notAMember(cluster, body.old);
  const current = cluster.members.includes(old) && isWanted(old);
  if (listed && body.old === body.new) return rebuild(cluster, old, context);

  const successor = wantedMemberOn(cluster, body.new);
  if (current && successor?.role === 'voter') return refuse(newHostIsVoter(cluster.name, body.old, body.new));
  const replacing = (host: string) =>
    cluster.open
      .filter(
        ({ kind, goals }) =>
          kind === 'replace' && goals.some((goal) => goal.until === 'voter' && goal.host === host),
      )
      .flatMap(({ goals }) => goals.filter((goal) => goal.until === 'gone'));
  const [promised] = current && successor ? replacing(body.new).filter(({ host }) => host !== body.old) : [];
  if (promised) return refuse(newHostReplacesAnother(cluster.name, body.old, body.new, promised.host));
  // A new member that is already joining keeps its witness setting. Otherwise it inherits the old member's.
  const witnesses = (successor ?? old).witness ? [body.new] : [];
  const joining = add(cluster, { hosts: [body.new], witnesses, awaitHosts: body.awaitHosts }, context);
  if (!joining.ok) return joining;
  const leaving = cluster.members.filter(({ host }) => host === body.old);
  // If the old host was itself to replace a member, the new host does that instead, unless it is that member's own
  // host.
  const kept = joining.events.find((event) => event.type === 'membership.kept')?.member;
  const inherited = (old.role === 'voter' ? [] : replacing(body.old)).filter(
    (goal) => goal.until === 'gone' && goal.member !== kept,
  );
  return {
    ok: true,
    events: [...leaving.filter(isWanted).map(unwant), ...joining.events],
    goals: [...leaving.map(untilGone), ...inherited, ...joining.goals],
    warnings: listed || successor ? [] : [oldHostHasLeft(cluster.name, body.old, body.new)],
  };
}

export const replaceCommand = defineOperation({
  summary: 'Move a member to another host, or rebuild it on its own',
  body: ReplaceBody,
  duringRestore: 'refused',
  actsOnMembers: true,
  setsHosts: true,
  newHosts: (body) => [body.new],
  decide: replace,
});
