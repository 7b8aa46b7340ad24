import type { Body } from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import {
  type DecisionContext,
  hostDrained,
  type Request,
  wrongIncarnation,
} from '../../domain/engine/request.ts';
import { stopRollout } from '../../domain/engine/rollout/advance.ts';
import { endOperations, openTasks } from '../../domain/engine/tasks.ts';
import { assess } from '../../domain/health/assess.ts';
import { checkLogBehind } from '../../domain/health/halt.ts';
import { isSettled } from '../../domain/health/verdict.ts';
import type { PlannerInput } from '../../domain/model/planner-input.ts';
import {
  allMembers,
  allOperations,
  beingReleased,
  type Cluster,
  isWanted,
  type Member,
  memberRef,
} from '../../domain/model/state.ts';
import { list } from '../../runtime/words.ts';

export const setPaused = (cluster: Cluster, paused: boolean): Request => ({
  ok: true,
  events: cluster.paused === paused ? [] : [{ type: paused ? 'cluster.paused' : 'cluster.resumed' }],
  goals: [],
});

const forgetLogin = ({ spec }: Cluster): ClusterEvent[] => (spec.login ? [{ type: 'login.removed' }] : []);

export function destroy(cluster: Cluster, { confirm }: Body<'destroy'>): Request | Refusal {
  if (confirm !== cluster.incarnation) return wrongIncarnation(cluster, confirm);
  const members = cluster.destroyed
    ? cluster.departed.filter(({ retired }) => !retired)
    : allMembers(cluster);
  return {
    ok: true,
    events: cluster.destroyed ? [] : [...forgetLogin(cluster), { type: 'cluster.destroyed' }],
    goals: members.map((member) => ({ until: 'gone', ...memberRef(member) })),
  };
}

/** Calls off a rollout, the ordered snapshots, and a restore that has not yet touched the old members. */
export function cancel(cluster: Cluster, { input, newId }: DecisionContext): Request | Refusal {
  const { name, open, orders, successor } = cluster;
  const tasks = openTasks(cluster);
  if (tasks.length === 0 && open.length > 0) {
    return refuse({
      code: 'cannot-cancel',
      message: `what is open in ${name} cannot be called off: ${list(open.map(({ kind }) => kind))}`,
      hint: 'Such a change is undone by its opposite: "quorate remove" calls off a join, "quorate add" a removal, and "quorate undrain" a drain.',
    });
  }
  const reason = {
    code: 'cancelled',
    message: 'this operation was cancelled',
    hint: `"quorate events ${name}" shows by whom, and "quorate status ${name}" where it has left the cluster.`,
  };
  const events: ClusterEvent[] = [
    ...stopRollout(assess(cluster, input), newId),
    ...orders.map(({ id }) => ({ type: 'snapshot.called-off' as const, snapshot: id })),
    ...(successor ? [{ type: 'restore.called-off' as const }] : []),
    ...endOperations(cluster, 'operation.superseded', reason, tasks),
  ];
  return { ok: true, events, goals: [] };
}

/** What was exported must be true of the members for as long as they run on. */
function objectionToReleasing(
  cluster: Cluster,
  { exportSeq, dryRun }: Body<'release'>,
  { input }: DecisionContext,
): Reason | undefined {
  if (exportSeq === undefined && !dryRun) {
    return {
      code: 'invalid-request',
      message: `exportSeq: is missing, and the CAs and flags of ${cluster.name} cannot be had once it is released`,
      hint: 'Send "export" first, keep its answer, and pass its "seq". Nothing was changed.',
    };
  }
  const later = allOperations(cluster).find(({ seq }) => seq > (exportSeq ?? Infinity));
  if (later) {
    return {
      code: 'export-stale',
      message: `${later.by} has asked for a ${later.kind} of ${cluster.name} since it was exported`,
      hint: 'Release it again, into an empty folder.',
    };
  }
  const drained = cluster.members.find(({ drain }) => drain);
  if (drained) return hostDrained(drained.host);
  if (isSettled(assess(cluster, input))) return undefined;
  return {
    code: 'still-changing',
    message: `${cluster.name} is in the middle of a change, or its membership has drifted`,
    hint: `"quorate status ${cluster.name}" says which. Release it once it is settled.`,
  };
}

export function release(
  cluster: Cluster,
  body: Body<'release'>,
  context: DecisionContext,
): Request | Refusal {
  const objection = cluster.released ? undefined : objectionToReleasing(cluster, body, context);
  if (objection) return refuse(objection);
  const members = cluster.released ? beingReleased(cluster) : cluster.members;
  return {
    ok: true,
    events: cluster.released ? [] : [...forgetLogin(cluster), { type: 'cluster.released' }],
    goals: members.map((member) => ({ until: 'gone', ...memberRef(member) })),
  };
}

/** An add that has been sent can land at any moment. */
const mayBeListed = ({ role, addSent: proposed }: Member): boolean => role !== 'none' || proposed;

/** Why a host can be neither drained nor undrained: it runs a member that the log does not account for. */
export function forgottenOn(host: string, input: PlannerInput): Reason | undefined {
  const agentStatus = input.host(host);
  const observations = agentStatus.presence === 'online' ? agentStatus.report.members : [];
  return observations.flatMap(({ cluster }) => checkLogBehind(cluster, [host], input) ?? []).at(0);
}

/** Whether an earlier drain has seen this member stop, so that it need not be seen again while its host is off. */
const isConfirmedStopped = ({ host, role, drain, stage }: Member, { open }: Cluster): boolean =>
  drain?.halted === true &&
  (role === 'none' || stage === 'stopped') &&
  !open.some(({ goals }) => goals.some((goal) => goal.until === 'stopped' && goal.host === host));

/**
 * The part of `drain HOST` that falls to one cluster. A member that etcd does not list yet is marked too, since a
 * bootstrap or an add that is decided at the same moment would start it.
 */
export function drain(cluster: Cluster, host: string, allowDowntime: boolean): Request {
  const members = allMembers(cluster).filter((member) => member.host === host);
  const due = members.filter(({ drain }) => !drain || (allowDowntime && !drain.allowDowntime));
  return {
    ok: true,
    events: due.flatMap((member): ClusterEvent[] => [
      { type: 'membership.drained', ...memberRef(member), allowDowntime },
      ...(member.role === 'none' ? [{ type: 'membership.halted' as const, ...memberRef(member) }] : []),
    ]),
    goals: members.every((member) => isConfirmedStopped(member, cluster)) ? [] : [{ until: 'stopped', host }],
  };
}

/** The part of `undrain HOST` that falls to one cluster. */
export function undrain(cluster: Cluster, host: string): Request {
  const members = cluster.members.filter((member) => member.host === host);
  return {
    ok: true,
    events: members
      .filter(({ drain }) => drain)
      .map((member) => ({ type: 'membership.undrained', ...memberRef(member) })),
    goals: members.some((member) => isWanted(member) && mayBeListed(member))
      ? [{ until: 'serving', host }]
      : [],
  };
}

/**
 * Takes back what the drain `operation` did in one cluster, since another has refused it. Where an earlier drain
 * stands, the member stays drained, and only the leave for downtime that this one gave is withdrawn.
 */
export function takeBackDrain(
  cluster: Cluster,
  { host, operation, wasDrained }: { host: string; operation: string; wasDrained: boolean },
  refusal: Reason,
): ClusterEvent[] {
  const others = cluster.open.filter(({ id }) => id !== operation);
  const stands =
    wasDrained || others.some(({ goals }) => goals.some((it) => it.until === 'stopped' && it.host === host));
  const touched = cluster.members.filter((it) => it.host === host && it.drain && it.operation === operation);
  const undone = touched.flatMap((member): ClusterEvent[] => {
    if (!stands) return [{ type: 'membership.undrained', ...memberRef(member) }];
    return member.drain?.allowDowntime
      ? [{ type: 'membership.drained', ...memberRef(member), allowDowntime: false }]
      : [];
  });
  const reason = { ...refusal, code: 'superseded', message: `this drain was taken back: ${refusal.message}` };
  return others.length < cluster.open.length
    ? [...undone, { type: 'operation.superseded', operation, reason }]
    : undone;
}
