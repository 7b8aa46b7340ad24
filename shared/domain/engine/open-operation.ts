import type { PlannedStep } from '../../contracts/commands.ts';
import { type Reason, type Refusal, refuse } from '../../contracts/errors.ts';
import type { ClusterEvent, CommandKey, Decision } from '../../contracts/events.ts';
import { LIMITS } from '../../contracts/limits.ts';
import type { Goal } from '../../contracts/steps.ts';
import type { ImportPlan } from '../../contracts/survey.ts';
import type { OperationPolicy } from '../../operations/command-definition.ts';
import { replacementPending } from '../../reasons/clusters.ts';
import { evenSize, lastMember, onlyWitnesses, tooManyMembers } from '../../reasons/membership.ts';
import { assess } from '../health/assess.ts';
import { findRecordByKey } from '../model/evolve/operations.ts';
import { applyDecision } from '../model/evolve.ts';
import {
  type Cluster,
  currentGeneration,
  type IdempotencyRecord,
  isWanted,
  type Operation,
} from '../model/state.ts';
import { newDecision } from './decision.ts';
import { dryRun } from './dry-run.ts';
import { checkReleases } from './etcd-fitness.ts';
import { goalHolds, sameGoal } from './goals.ts';
import { findObstacles } from './obstacles.ts';
import { portNotes } from './port-notes.ts';
import type { DecisionContext, OperationRequest } from './request.ts';
import { checkQuorumRisk } from './risk.ts';
import { supersede } from './supersede.ts';
import { zoneWarnings } from './zone-spread.ts';

/** Who sent a command, and the ids under which it is recorded. */
export interface CommandOrigin {
  kind: string;
  by: string;
  operation: string;
  command: CommandKey | undefined;
}

/** The result, for one cluster, of a command that is not refused. */
export interface Outcome {
  ok: true;
  /** The decision to append. It is absent if the command changes nothing. */
  decision?: Decision;
  operation: string | undefined;
  done: boolean;
  warnings: Reason[];
  steps: PlannedStep[];
  /** What is known to hold the operation up. A dry run warns of these, and a real run shows them while it waits. */
  obstacles: Reason[];
  /** The sequence number at which the log already has this command. */
  repeatOfSeq?: number;
  found?: ImportPlan | undefined;
}

export const unchanged = (operation: IdempotencyRecord | undefined): Outcome => ({
  ok: true,
  operation: operation?.id,
  done: operation === undefined || operation.outcome === 'done',
  warnings: [],
  steps: [],
  obstacles: [],
});

/** Answers a command whose idempotency key the cluster has seen before. */
export function answerRepeat(
  cluster: Cluster | undefined,
  key: CommandKey | undefined,
): Outcome | Refusal | undefined {
  const first = cluster && key && findRecordByKey(cluster, key.id);
  if (!first) return undefined;
  if (first.command?.digest === key.digest) return { ...unchanged(first), repeatOfSeq: first.seq };
  return refuse({
    code: 'id-reused',
    message: `id: this id was used for a different command (${first.kind}, at ${first.seq} in the event log)`,
    hint: 'Give each command an id of its own, and reuse one only to repeat that command.',
  });
}

/** Answers a request that has no events, if its goals already hold or belong to an open operation. */
function alreadyUnderWay(
  cluster: Cluster,
  goals: Goal[],
  kind: string,
  policy: OperationPolicy,
  context: DecisionContext,
): Outcome | undefined {
  const assessment = assess(cluster, context.input);
  const unmet = goals.filter((goal) => !goalHolds(goal, currentGeneration(cluster), assessment));
  const covers = (it: Operation) => unmet.every((goal) => it.goals.some((other) => sameGoal(goal, other)));
  // The autopilot may call its own operation off, which must not end a person's.
  const isAutomatic = ({ id }: Operation) => cluster.autopilot.acts.some((act) => act.operation === id);
  const running = cluster.open.find(
    (it) => covers(it) && !isAutomatic(it) && (unmet.length > 0 || (it.kind === kind && kind === 'form')),
  );
  // A command on a host spans clusters, and its caller can follow only one operation, so it gets its own.
  if (running && !policy.spansClusters) return { ...unchanged(running), ...preview(cluster, goals, context) };
  if (unmet.length > 0) return undefined;
  const done = cluster.finished.filter(({ outcome }) => outcome === 'done');
  return unchanged(done.findLast((it) => it.kind === kind) ?? done.at(-1));
}

export const restoreRunning = ({ name, successor }: Cluster, kind: string): Refusal =>
  refuse(replacementPending(name, kind, Boolean(successor?.survivor)));

/** Returns why the state after an operation's events would be unsafe. */
function checkSafety(
  events: ClusterEvent[],
  before: Cluster | undefined,
  after: Cluster,
  operation: string,
  { input }: DecisionContext,
): Reason | undefined {
  const wanted = after.members.filter(isWanted);
  const newcomers = wanted.filter((member) => !member.hasStarted && member.operation === operation);
  const grows = wanted.length > (before?.members.filter(isWanted).length ?? 0);
  return (
    (after.destroyed ? undefined : checkWantedMembers(after.name, wanted)) ??
    checkReleases(newcomers, grows, { cluster: after, input }) ??
    (before && checkQuorumRisk(events, before, after, input))
  );
}

/** Turns a request into the decision that opens its operation, unless it is unsafe or there is nothing to do. */
export function openOperation(
  name: string,
  cluster: Cluster | undefined,
  request: OperationRequest,
  origin: CommandOrigin,
  policy: OperationPolicy,
  context: DecisionContext,
): Outcome | Refusal {
  const { events, goals } = request;
  const { kind, operation, by, command } = origin;
  const underWay = cluster && events.length === 0 && alreadyUnderWay(cluster, goals, kind, policy, context);
  if (underWay) return underWay;

  if (cluster?.successor && policy.duringRestore === 'refused') return restoreRunning(cluster, kind);

  const opening: ClusterEvent[] = [...events, { type: 'operation.opened', operation, kind, goals }];
  const draft = newDecision(name, cluster, opening, { by, operation, command }, context);
  const after = applyDecision(cluster, draft, context.input.fleet.seq + 1);
  const opened = after?.open.at(-1);
  if (!after || !opened) throw new Error(`a ${kind} of ${name} does not follow from its state`);
  const wanted = after.members.filter(isWanted);

  const objection = policy.unconditional
    ? undefined
    : checkSafety(events, cluster, after, operation, context);
  if (objection) return refuse(objection);

  const { steps, warnings, obstacles } = preview(after, goals, context);
  const done = goals.length === 0;
  const ending: ClusterEvent[] = done ? [{ type: 'operation.done', operation }] : [];
  const resized = wanted.length !== cluster?.members.filter(isWanted).length;
  return {
    ok: true,
    decision: { ...draft, events: [...opening, ...supersede(after, opened, context), ...ending] },
    operation,
    done,
    steps,
    obstacles,
    ...(request.found && { found: request.found }),
    warnings: [
      ...(request.warnings ?? []),
      ...(resized ? evenSize(name, wanted.length) : []),
      ...(events.some(({ type }) => type === 'membership.wanted') ? zoneWarnings(after, context.input) : []),
      ...portNotes(name, events, cluster, context.input),
      ...warnings,
    ],
  };
}

function preview(
  cluster: Cluster,
  goals: Goal[],
  { input }: DecisionContext,
): Pick<Outcome, 'steps' | 'warnings' | 'obstacles'> {
  const assessment = assess(cluster, input);
  const { steps, stuck } = dryRun(assessment);
  return { steps, warnings: stuck, obstacles: findObstacles(goals, assessment) };
}

/** Returns why a cluster cannot have this wanted membership. */
function checkWantedMembers(name: string, members: { witness: boolean }[]): Reason | undefined {
  if (members.length === 0) return lastMember(name);
  if (members.length > LIMITS.members) return tooManyMembers(name, members.length);
  if (members.every(({ witness }) => witness)) return onlyWitnesses(name);
  return undefined;
}
