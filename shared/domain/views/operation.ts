import type { Reason } from '../../contracts/errors.ts';
import type { OperationSummary, OperationView } from '../../contracts/views.ts';
import { certifiedNotes } from '../../operations/reload-tls/progress.ts';
import { behindRestore } from '../../reasons/clusters.ts';
import { withHold } from '../access/holds.ts';
import { isConfined, isInScope, type Reader } from '../access/scope.ts';
import { outdatedAgents } from '../engine/capabilities.ts';
import { goalHolds } from '../engine/goals.ts';
import { type Plan, plan } from '../engine/plan.ts';
import { otherPorts } from '../engine/port-notes.ts';
import { assess } from '../health/assess.ts';
import type { Assessment } from '../health/assessment.ts';
import { freshObservation } from '../health/evidence.ts';
import { explainGoal, memberFault } from '../health/explain.ts';
import type { PlannerInput } from '../model/planner-input.ts';
import {
  allOperations,
  type Cluster,
  type Departed,
  isWanted,
  type Member,
  type Operation,
  takenHosts,
} from '../model/state.ts';
import { loggedView, memberView } from './member.ts';
import { explainTask } from './tasks.ts';

/**
 * Returns what the controller would plan from the same assessment. Nothing is appended, so the ids need not be real.
 */
export const previewPlan = (assessment: Assessment): Plan => plan(assessment, () => 'foreseen');

export const distinct = (reasons: Reason[]): Reason[] => [
  ...new Map(reasons.map((reason) => [reason.message, reason])).values(),
];

const CONTROLLER_DUE: Reason = {
  code: 'controller-due',
  message: 'the controller has yet to record what comes next',
  hint: 'That takes a moment. If it lasts, check that a server with a controller is running.',
};

export function summarizeOperation(
  operation: Operation,
  assessment: Assessment,
  next: Plan,
): OperationSummary {
  const { id, kind, by, startedAt, outcome, reason } = operation;
  if (outcome) return { id, kind, state: outcome, by, startedAt, waitingFor: [], reason };
  const unmet = operation.goals.filter((goal) => !goalHolds(goal, operation.generation, assessment));
  const outdated = outdatedAgents(assessment.cluster, assessment.input);
  const causes = [
    ...(assessment.input.serverFaults ?? []),
    ...outdated,
    ...('reasons' in next ? next.reasons : []),
    ...unmet.flatMap((goal) =>
      'task' in goal ? explainTask(goal, assessment) : (explainGoal(goal, assessment) ?? []),
    ),
  ];
  const { members, cluster, input } = assessment;
  const reasons = distinct(causes.map((cause) => withHold(cause, input.fleet)));
  const faults = [
    ...outdated,
    ...members.filter(isWanted).map(memberFault),
    ...(cluster.successor?.members.map((it) => freshObservation(it, input)?.observation.reason) ?? []),
    input.snapshotStatus(cluster.name)?.trouble,
  ];
  const faulty = faults.some((fault) => fault && reasons.some(({ message }) => message === fault.message));
  const needsPerson = reasons.some(({ code }) => code === 'restart-pending' || code === 'agent-outdated');
  const state = faulty || needsPerson || next.kind === 'blocked' ? 'blocked' : 'running';
  const isBehindRestore =
    cluster.successor &&
    next.kind === 'wait' &&
    unmet.some((goal) => !('task' in goal) || goal.until === 'executed');
  const otherwise = isBehindRestore ? behindRestore(cluster.name) : CONTROLLER_DUE;
  return {
    id,
    kind,
    state,
    by,
    startedAt,
    waitingFor: reasons.length > 0 ? reasons : [otherwise],
    reason,
  };
}

function departureNotes(
  cluster: string,
  { host, incarnation, role, retired, setAside, released }: Departed,
): Reason[] {
  if (released && !retired) {
    const message = `${host} has not confirmed that it has let go of its member`;
    const hint =
      'Its agent does that when it next reaches the bus. Until then it restarts that etcd if it stops.';
    return [{ code: 'release-pending', host, message, hint }];
  }
  if (setAside !== undefined) {
    const message = `the data of ${host} is set aside in ${setAside}`;
    // An imported member's data, and data on a volume that was missing, stay where they were.
    const hint = /\/set-aside\/[^/]+$/.test(setAside)
      ? `When you no longer need it: quorate set-aside delete ${cluster} ${host} ${incarnation} --yes`
      : 'Delete it on that host when you no longer need it.';
    return [{ code: 'data-set-aside', host, message, hint }];
  }
  if (retired || role === 'none') return [];
  return [
    {
      code: 'stand-down-pending',
      host,
      message: `${host} has not confirmed that its etcd has stopped`,
      hint: 'If its agent returns, it stops that member and sets its data aside by itself.',
    },
  ];
}

/** A command's answer notes the ports that it chose. This notes the ports of hosts that booted later. */
function latePorts({ goals, seq }: Operation, { cluster, members, input }: Assessment): Reason[] {
  const isNewTo = (host: string) =>
    goals.some((goal) => goal.until === 'voter' && goal.host === host) &&
    !goals.some((goal) => goal.until === 'gone' && goal.host === host);
  const placed = members.flatMap(({ host, placement, placedAtSeq = 0 }) =>
    placement && placedAtSeq > seq && isNewTo(host) ? { host, placement } : [],
  );
  return otherPorts(cluster.name, placed, input);
}

function isRolloutStepDone(
  { goals, outcome }: Operation,
  { incarnation: member, host }: Member,
  cluster: Cluster,
): boolean | undefined {
  const { rollout } = cluster;
  const isTaken = takenHosts(cluster).includes(host);
  if (goals.some(({ until }) => until === 'taken-over')) return isTaken;
  if (goals.some(({ until }) => until === 'handed-back')) return !isTaken;
  if (!goals.some(({ until }) => until === 'rolled-out')) return undefined;
  if (outcome) return outcome === 'done' || undefined;
  // The rollout ends a moment before its operation does.
  return rollout?.done.includes(member) ?? true;
}

function clusterOperationView(operation: Operation, assessment: Assessment): OperationView {
  const { cluster, members } = assessment;
  const concerns = (member: Member, gone: boolean) =>
    operation.goals.some((goal) => {
      if (goal.until === 'executed') return !gone && goal.action.member === member.incarnation;
      if ('task' in goal) return gone ? member.operation === operation.id : goal.until !== 'saved';
      return goal.until === 'gone' ? goal.member === member.incarnation : !gone && goal.host === member.host;
    });
  const departed = cluster.departed.filter((member) => concerns(member, true));
  // A restore's old members are on the same hosts as its new ones, so they appear only in its notes.
  const shown = operation.goals.some((goal) => 'task' in goal) ? [] : departed;
  const next: Plan = operation.outcome ? { kind: 'settled' } : previewPlan(assessment);
  return {
    ...summarizeOperation(operation, assessment, next),
    clusters: [cluster.name],
    members: [
      ...shown.map((member) => ({
        ...loggedView(member),
        leaving: true,
        health: member.retired && !member.released ? ('down' as const) : ('unknown' as const),
      })),
      ...members
        .filter((member) => concerns(member, false))
        .map((member) => ({
          ...memberView(member, assessment),
          hadTurn: isRolloutStepDone(operation, member, cluster),
        })),
    ].map((view) => ({ ...view, cluster: cluster.name })),
    notes: operation.outcome
      ? [
          ...departed.flatMap((member) => departureNotes(cluster.name, member)),
          ...latePorts(operation, assessment),
          ...(operation.goals.some(({ until }) => until === 'certified' || until === 'ca-rotated')
            ? certifiedNotes(assessment)
            : []),
        ]
      : [],
    snapshot: operation.snapshot,
  };
}

/**
 * Returns an operation as its caller sees it. An operation on a host has the state of its slowest cluster. `recalled`
 * holds the full operation for each cluster that keeps only an idempotency record of it.
 */
export function operationView(
  id: string,
  input: PlannerInput,
  recalled: ReadonlyMap<string, Operation> = new Map(),
  reader?: Reader,
): OperationView | undefined {
  const { fleet } = input;
  const names = [...fleet.clustersWithOperation(id).map(({ name }) => name), ...recalled.keys()].sort();
  const parts = names
    .filter((name) => isInScope(reader, name))
    .flatMap((name) => {
      const cluster = fleet.clusters.get(name);
      const operation =
        cluster && (recalled.get(name) ?? allOperations(cluster).findLast((it) => it.id === id));
      return operation ? clusterOperationView(operation, assess(cluster, input)) : [];
    });
  const rank = ['failed', 'superseded', 'blocked', 'running', 'done'];
  const [slowest] = parts.toSorted((a, b) => rank.indexOf(a.state) - rank.indexOf(b.state));
  if (slowest) {
    return {
      ...slowest,
      clusters: parts.flatMap(({ clusters }) => clusters),
      waitingFor: distinct(parts.flatMap(({ waitingFor }) => waitingFor)),
      members: parts.flatMap(({ members }) => members),
      notes: parts.flatMap(({ notes }) => notes),
    };
  }
  const command = fleet.hostCommand(id);
  if (!command || isConfined(reader)) return undefined;
  const { kind, by, at: startedAt } = command;
  return { id, kind, state: 'done', by, startedAt, waitingFor: [], clusters: [], members: [], notes: [] };
}
