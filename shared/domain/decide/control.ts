import type { Body } from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { assess } from '../assess.ts';
import { stopRollout } from '../plan/rollout.ts';
import { endOperations, tasksOf } from '../plan/tasks.ts';
import { beingReleased, type Cluster, everyMemberOf, type Member, operationsOf, refOf } from '../state.ts';
import { isSettled } from '../verdict.ts';
import { list } from '../words.ts';
import { type Context, hostDrained, type Request, wrongIncarnation } from './request.ts';

export const setPaused = (cluster: Cluster, paused: boolean): Request => ({
  ok: true,
  events: cluster.paused === paused ? [] : [{ type: paused ? 'cluster.paused' : 'cluster.resumed' }],
  goals: [],
});

export function destroy(cluster: Cluster, { confirm }: Body<'destroy'>): Request | Refusal {
  if (confirm !== cluster.incarnation) return wrongIncarnation(cluster, confirm);
  const members = cluster.destroyed
    ? cluster.departed.filter(({ retired }) => !retired)
    : everyMemberOf(cluster);
  return {
    ok: true,
    events: cluster.destroyed ? [] : [{ type: 'cluster.destroyed' }],
    goals: members.map((member) => ({ until: 'gone', ...refOf(member) })),
  };
}

/** Calls off a rollout, the ordered snapshots, and a restore that has not yet touched the old members. */
export function cancel(cluster: Cluster, { world, newId }: Context): Request | Refusal {
  const { name, open, orders, successor } = cluster;
  const tasks = tasksOf(cluster);
  if (tasks.length === 0 && open.length > 0) {
    return refuse({
      code: 'cannot-cancel',
      message: `what is open in ${name} cannot be called off: ${list(open.map(({ kind }) => kind))}`,
      hint: 'A change of membership is undone by its opposite: "quorate remove" calls off a join, and "quorate add" a removal.',
    });
  }
  const reason = {
    code: 'cancelled',
    message: 'this operation was cancelled',
    hint: `"quorate events ${name}" shows by whom, and "quorate status ${name}" where it has left the cluster.`,
  };
  const events: ClusterEvent[] = [
    ...stopRollout(assess(cluster, world), newId),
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
  { world }: Context,
): Reason | undefined {
  if (exportSeq === undefined && !dryRun) {
    return {
      code: 'invalid-request',
      message: `exportSeq: is missing, and the CAs and flags of ${cluster.name} cannot be had once it is released`,
      hint: 'Send "export" first, keep its answer, and pass its "seq". Nothing was changed.',
    };
  }
  const later = operationsOf(cluster).find(({ seq }) => seq > (exportSeq ?? Infinity));
  if (later) {
    return {
      code: 'export-stale',
      message: `${later.by} has asked for a ${later.kind} of ${cluster.name} since it was exported`,
      hint: 'Release it again, into an empty folder.',
    };
  }
  const drained = cluster.members.find(({ drain }) => drain);
  if (drained) return hostDrained(drained.host);
  if (isSettled(assess(cluster, world))) return undefined;
  return {
    code: 'still-changing',
    message: `${cluster.name} is in the middle of a change, or its membership has drifted`,
    hint: `"quorate status ${cluster.name}" says which. Release it once it is settled.`,
  };
}

export function release(cluster: Cluster, body: Body<'release'>, context: Context): Request | Refusal {
  const objection = cluster.released ? undefined : objectionToReleasing(cluster, body, context);
  if (objection) return refuse(objection);
  const members = cluster.released ? beingReleased(cluster) : cluster.members;
  return {
    ok: true,
    events: cluster.released ? [] : [{ type: 'cluster.released' }],
    goals: members.map((member) => ({ until: 'gone', ...refOf(member) })),
  };
}

/** An add that has been sent can land at any moment. */
const mayBeListed = ({ role, proposed }: Member): boolean => role !== 'none' || proposed;

/** The part of `drain HOST` that falls to one cluster. */
export function drain(cluster: Cluster, host: string, allowDowntime: boolean): Request {
  const members = cluster.members.filter((member) => member.host === host && mayBeListed(member));
  const due = members.filter(({ drain }) => !drain || (allowDowntime && !drain.allowDowntime));
  return {
    ok: true,
    events: due.map((member) => ({ type: 'membership.drained', ...refOf(member), allowDowntime })),
    goals: members.length > 0 ? [{ until: 'stopped', host }] : [],
  };
}

/** The part of `undrain HOST` that falls to one cluster. */
export function undrain(cluster: Cluster, host: string): Request {
  const members = cluster.members.filter((member) => member.host === host && mayBeListed(member));
  return {
    ok: true,
    events: members
      .filter(({ drain }) => drain)
      .map((member) => ({ type: 'membership.undrained', ...refOf(member) })),
    goals: members.some(({ unwantedSince }) => unwantedSince === undefined)
      ? [{ until: 'serving', host }]
      : [],
  };
}
