import * as z from 'zod';
import { AllowDowntime, commonFields } from '../../contracts/commands.ts';
import type { Reason } from '../../contracts/errors.ts';
import type { ClusterEvent } from '../../contracts/events.ts';
import { healthyMembership } from '../../domain/engine/dry-run.ts';
import { guard } from '../../domain/engine/guard.ts';
import type { OperationRequest } from '../../domain/engine/request.ts';
import { assess } from '../../domain/health/assess.ts';
import { checkLogBehind } from '../../domain/health/halt.ts';
import { currentReport, type PlannerInput } from '../../domain/model/planner-input.ts';
import {
  allMembers,
  type Cluster,
  isWanted,
  type Member,
  memberRef,
  type Operation,
} from '../../domain/model/state.ts';
import { stepDownAction } from './plan.ts';
import { drainCausesOutage } from './reasons.ts';

/** An add that has been sent can take effect at any moment. */
const mayBeListed = ({ role, addSent }: Member): boolean => role !== 'none' || addSent;

/** Returns why a host can be neither drained nor undrained: it runs a member that the log does not account for. */
export function checkUnloggedMembers(host: string, input: PlannerInput): Reason | undefined {
  const observations = currentReport(host, input)?.members ?? [];
  return observations.flatMap(({ cluster }) => checkLogBehind(cluster, [host], input) ?? []).at(0);
}

const awaitsStop = (operations: Operation[], host: string): boolean =>
  operations.some(({ goals }) => goals.some((goal) => goal.until === 'stopped' && goal.host === host));

/** Whether an earlier drain has confirmed this member's stop, so that its host need not be up to confirm it again. */
const isConfirmedStopped = ({ host, role, drain, stage }: Member, { open }: Cluster): boolean =>
  drain?.halted === true && (role === 'none' || stage === 'stopped') && !awaitsStop(open, host);

/**
 * Decides `drain HOST` for one cluster. A member that etcd does not list yet is marked too, since a bootstrap or an add
 * that is decided at the same moment would start it.
 */
export function drain(cluster: Cluster, host: string, allowDowntime: boolean): OperationRequest {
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

/** Decides `undrain HOST` for one cluster. */
export function undrain(cluster: Cluster, host: string): OperationRequest {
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
 * Undoes the drain `operation` in one cluster, because another cluster has refused it. If an earlier drain still
 * applies, the member stays drained, and only this drain's `allowDowntime` is withdrawn.
 */
export function takeBackDrain(
  cluster: Cluster,
  { host, operation, wasDrained }: { host: string; operation: string; wasDrained: boolean },
  refusal: Reason,
): ClusterEvent[] {
  const others = cluster.open.filter(({ id }) => id !== operation);
  const stands = wasDrained || awaitsStop(others, host);
  const touched = cluster.members.filter((it) => it.host === host && it.drain && it.operation === operation);
  const undone = touched.flatMap((member): ClusterEvent[] => {
    if (!stands) return [{ type: 'membership.undrained', ...memberRef(member) }];
    return member.drain?.allowDowntime
      ? [{ type: 'membership.drained', ...memberRef(member), allowDowntime: false }]
      : [];
  });
  const reason: Reason = {
    ...refusal,
    code: 'superseded',
    message: `this drain was taken back: ${refusal.message}`,
  };
  return others.length < cluster.open.length
    ? [...undone, { type: 'operation.superseded', operation, reason }]
    : undone;
}

/** Warns if a drain with `--allow-downtime` will really make the cluster unavailable. */
export function outageFromStopping(host: string, cluster: Cluster, input: PlannerInput): Reason[] {
  const membership = healthyMembership(assess(cluster, input));
  const member = membership.members.find(
    (it) => it.host === host && it.role === 'voter' && !it.drain?.halted,
  );
  const action =
    member && member.because !== 'not-running' && stepDownAction({ ...member, drain: undefined });
  const risk = action && guard(action, membership);
  return risk ? [drainCausesOutage(cluster.name, host, risk)] : [];
}

export const drainCommand = {
  summary: 'Take a host out of service',
  body: z.strictObject({ ...commonFields, allowDowntime: AllowDowntime }),
  duringRestore: 'refused',
  spansClusters: true,
} as const;

export const undrainCommand = {
  summary: 'Put a host back in service',
  body: z.strictObject(commonFields),
  duringRestore: 'allowed',
  spansClusters: true,
} as const;
