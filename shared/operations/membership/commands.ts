import type { Body } from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import type { Goal } from '../../contracts/steps.ts';
import { addMembers, type DecisionContext, type Request } from '../../domain/engine/request.ts';
import { assess } from '../../domain/health/assess.ts';
import { findDrift } from '../../domain/health/drift.ts';
import {
  type Cluster,
  isWanted,
  type Member,
  memberRef,
  wantedHosts,
  wantedMemberOn,
} from '../../domain/model/state.ts';

const unwant = (member: Member): ClusterEvent => ({ type: 'membership.unwanted', ...memberRef(member) });
const keep = (member: Member): ClusterEvent => ({ type: 'membership.kept', ...memberRef(member) });
const gone = (member: Member): Goal => ({ until: 'gone', ...memberRef(member) });

/** Whether a member's removal can still be called off. */
const isKeepable = (member: Member): boolean =>
  !isWanted(member) && !member.removeSent && member.role === 'voter';

const everOn = (cluster: Cluster, host: string): Member[] =>
  [...cluster.departed, ...cluster.members].filter(
    (member) => member.host === host && member.clusterIncarnation === cluster.incarnation,
  );

const notAMember = (cluster: Cluster, host: string): Refusal =>
  refuse({
    code: 'not-a-member',
    host,
    message: `${host} is not a member of ${cluster.name} (members: ${wantedHosts(cluster).join(', ')})`,
    hint: `Check the name with: quorate status ${cluster.name}`,
  });

export function add(
  cluster: Cluster,
  body: Pick<Body<'add'>, 'hosts' | 'witnesses' | 'awaitHosts'>,
  context: DecisionContext,
): Request | Refusal {
  // To say that there is nothing to do would be false of a member that etcd has lost.
  const drift = findDrift(assess(cluster, context.input)).find(
    ({ code, host = '' }) => code === 'drift-missing-member' && body.hosts.includes(host),
  );
  if (drift) return refuse(drift);
  const kept: ClusterEvent[] = [];
  const fresh: string[] = [];
  for (const host of body.hosts) {
    const witness = body.witnesses.includes(host);
    const member = wantedMemberOn(cluster, host);
    if (member && member.witness !== witness) {
      return refuse({
        code: 'cluster-differs',
        host,
        message: `witnesses: ${host} is a member of ${cluster.name} already, and is ${member.witness ? 'a' : 'no'} witness`,
        hint: 'To change that, use "quorate apply", or remove it and add it again.',
      });
    }
    if (member) continue;
    const leaving = cluster.members.find(
      (it) => it.host === host && it.witness === witness && isKeepable(it),
    );
    if (leaving) kept.push(keep(leaving));
    else fresh.push(host);
  }
  const seated = addMembers(
    { ...body, hosts: fresh },
    cluster.spec,
    context,
    cluster.members.map(({ host }) => host),
  );
  if (!seated.ok) return seated;
  const joining = body.hosts.filter((host) => !wantedMemberOn(cluster, host)?.hasVoted);
  return {
    ok: true,
    events: [...kept, ...seated.events],
    goals: joining.map((host) => ({ until: 'voter', host })),
  };
}

/** The members that were to make way for these joiners. Calling off half a replacement must not shrink the cluster. */
function cancelledRemovals(cluster: Cluster, hosts: string[]): Member[] {
  const calledOff = (goal: Goal) =>
    goal.until === 'voter' &&
    hosts.includes(goal.host) &&
    wantedMemberOn(cluster, goal.host)?.role !== 'voter';
  const goals = cluster.open
    .filter(({ kind, goals }) => kind === 'replace' && goals.some(calledOff))
    .flatMap((it) => it.goals);
  return cluster.members.filter(
    (member) =>
      isKeepable(member) &&
      !hosts.includes(member.host) &&
      !wantedMemberOn(cluster, member.host) &&
      goals.some((goal) => goal.until === 'gone' && goal.member === member.incarnation),
  );
}

export function remove(cluster: Cluster, { hosts }: Body<'remove'>): Request | Refusal {
  // A host that has left already is no error, so that the command can be repeated.
  const stranger = hosts.find((host) => everOn(cluster, host).length === 0);
  if (stranger !== undefined) return notAMember(cluster, stranger);
  const leaving = cluster.members.filter(({ host }) => hosts.includes(host));
  const staying = cancelledRemovals(cluster, hosts);
  return {
    ok: true,
    events: [...leaving.filter(isWanted).map(unwant), ...staying.map(keep)],
    goals: leaving.map(gone),
    warnings: staying.map(
      ({ host }): Reason => ({
        code: 'replacement-called-off',
        host,
        message: `${host} stays, since its replacement is called off`,
        hint: `To remove it all the same: quorate remove ${cluster.name} ${host}`,
      }),
    ),
  };
}

function rebuild(cluster: Cluster, member: Member, context: DecisionContext): Request | Refusal {
  const { host } = member;
  const onHost = cluster.members.filter((it) => it.host === host);
  const goals: Goal[] = [...onHost.filter((it) => !isWanted(it)).map(gone), { until: 'voter', host }];
  // One that has never been added is as fresh as a rebuild would make it, unless its agent has finished with it.
  if (member.role === 'none' && isWanted(member) && member.reason?.code !== 'member-retired')
    return { ok: true, events: [], goals };
  if (member.role === 'voter' && cluster.members.filter(({ role }) => role === 'voter').length === 1) {
    return refuse({
      code: 'only-voter',
      host,
      message: `${host} is the only voter of ${cluster.name}, so there is nothing to rebuild it from`,
      hint: `Add another member first, or replace it with another host: quorate replace ${cluster.name} ${host} NEW`,
    });
  }
  const seated = addMembers(
    { hosts: [host], witnesses: member.witness ? [host] : [], awaitHosts: false },
    cluster.spec,
    context,
    [host],
  );
  if (!seated.ok) return seated;
  return isWanted(member)
    ? { ok: true, events: [unwant(member), ...seated.events], goals: [gone(member), ...goals] }
    : { ...seated, goals };
}

export function replace(
  cluster: Cluster,
  body: Body<'replace'>,
  context: DecisionContext,
): Request | Refusal {
  const listed = cluster.members.find(({ host }) => host === body.old);
  const old = wantedMemberOn(cluster, body.old) ?? listed ?? everOn(cluster, body.old).at(-1);
  if (!old) return notAMember(cluster, body.old);
  const current = cluster.members.includes(old) && isWanted(old);
  if (listed && body.old === body.new) return rebuild(cluster, old, context);

  const successor = wantedMemberOn(cluster, body.new);
  if (current && successor?.role === 'voter') {
    return refuse({
      code: 'already-a-member',
      host: body.new,
      message: `${body.new} is a voter of ${cluster.name} already, so this would only remove ${body.old}`,
      hint: `If that is what you want: quorate remove ${cluster.name} ${body.old}`,
    });
  }
  const replacing = (host: string) =>
    cluster.open
      .filter(
        ({ kind, goals }) =>
          kind === 'replace' && goals.some((goal) => goal.until === 'voter' && goal.host === host),
      )
      .flatMap(({ goals }) => goals.filter((goal) => goal.until === 'gone'));
  const [promised] = current && successor ? replacing(body.new).filter(({ host }) => host !== body.old) : [];
  if (promised) {
    return refuse({
      code: 'already-a-member',
      host: body.new,
      message: `${body.new} is joining ${cluster.name} in place of ${promised.host} already, so this would only remove ${body.old}`,
      hint: `Choose another host, or if that is what you want: quorate remove ${cluster.name} ${body.old}`,
    });
  }
  // A successor that is joining already stays what it was asked to be; a new one takes the old one's part.
  const witnesses = (successor ?? old).witness ? [body.new] : [];
  const joining = add(cluster, { hosts: [body.new], witnesses, awaitHosts: body.awaitHosts }, context);
  if (!joining.ok) return joining;
  const leaving = cluster.members.filter(({ host }) => host === body.old);
  // If the old host was itself to replace a member, the new one does that now, unless it is that very member.
  const kept = joining.events.find((event) => event.type === 'membership.kept')?.member;
  const inherited = (old.role === 'voter' ? [] : replacing(body.old)).filter(
    (goal) => goal.until === 'gone' && goal.member !== kept,
  );
  return {
    ok: true,
    events: [...leaving.filter(isWanted).map(unwant), ...joining.events],
    goals: [...leaving.map(gone), ...inherited, ...joining.goals],
    warnings:
      listed || successor
        ? []
        : [
            {
              code: 'not-a-member',
              host: body.old,
              message: `${body.old} has left ${cluster.name} already, so this only adds ${body.new}`,
              hint: `To call that off: quorate remove ${cluster.name} ${body.new}`,
            },
          ],
  };
}
